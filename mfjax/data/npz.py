"""Frames from NumPy archives in the layouts of MD17 and rMD17. Nothing is unpickled."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from mfjax.data.frames import Block, Header
from mfjax.data.limits import check_size
from mfjax.data.units import length_factor
from mfjax.errors import MfjaxError
from mfjax.memory import require_memory

_NUMBERS, _POSITIONS = ("z", "Z", "nuclear_charges", "numbers"), ("R", "coords", "positions")
_FRAMES_PER_BLOCK = 4096


def read_npz(path: Path) -> Iterator[Block]:
    """An array with a value per frame is a key. With an array `levels`, so is each column of `E`."""
    arrays: dict[str, Any] = {}
    with ZipFile(path) as archive:
        require_memory(
            2 * sum(entry.file_size for entry in archive.infolist()), "The archive", "Split it up."
        )
    with np.load(path, allow_pickle=False) as file:
        for name in file:
            with suppress(ValueError):  # an array of objects
                arrays[name] = np.asarray(file[name])
    names = [next((name for name in choices if name in arrays), None) for choices in (_NUMBERS, _POSITIONS)]
    if names[0] is None or names[1] is None:
        raise MfjaxError(
            f"It needs atomic numbers ({', '.join(_NUMBERS)}) and positions ({', '.join(_POSITIONS)}), "
            f"and holds {', '.join(arrays) or 'no array of numbers'}. Save it with those names."
        )
    numbers, positions = arrays.pop(names[0]), arrays.pop(names[1])
    numeric = numbers.dtype.kind in "iuf" and positions.dtype.kind in "iuf" and not (numbers % 1).any()
    if (
        not numeric
        or positions.shape[2:] != (3,)
        or numbers.shape not in (positions.shape[1:2], positions.shape[:2])
    ):
        raise MfjaxError(
            f"{names[0]} has the shape {numbers.shape} and {names[1]} {positions.shape}. "
            "They need one atomic "
            "number and three coordinates for each atom. Mend the file, or fetch it again."
        )
    check_size(*positions.shape[:2])
    numbers, factor = (
        np.broadcast_to(numbers, positions.shape[:2]),
        length_factor(_text(arrays, "r_unit") or "Ang"),
    )
    if "levels" in arrays and np.shape(arrays.get("E", 0)) == (len(positions), arrays["levels"].size):
        arrays |= dict(zip(arrays.pop("levels").astype(str).tolist(), arrays.pop("E").T, strict=True))
    keys = {
        name: array.ravel()
        for name, array in arrays.items()
        if array.shape in (numbers.shape[:1], (len(numbers), 1))
    }
    keys |= {
        name: np.full(len(numbers), array)
        for name, array in arrays.items()
        if array.shape == () and array.dtype.kind in "iuf"
    }
    forces = {
        "forces" if name == "F" else name: a for name, a in arrays.items() if a.shape == positions.shape
    }
    units = {"E": unit} if (unit := _text(arrays, "e_unit")) else {}
    for start in range(0, len(numbers), _FRAMES_PER_BLOCK):
        rows = slice(start, start + _FRAMES_PER_BLOCK)
        real = numbers[rows] != 0
        columns = {
            name: (a[rows].astype(str) if a.dtype.kind == "S" else a[rows]).tolist()
            for name, a in keys.items()
        }
        headers = [
            Header({name: str(cells[row]) for name, cells in columns.items()}) for row in range(len(real))
        ]
        vectors = {name: array[rows][real] / factor for name, array in forces.items()}
        atoms = numbers[rows][real].astype(int), factor * positions[rows][real].astype(float)
        yield Block(headers, real.sum(axis=1).tolist(), *atoms, vectors, units)


def _text(arrays: dict[str, Any], name: str) -> str:
    return str(arrays[name].astype(str).item()) if name in arrays else ""
