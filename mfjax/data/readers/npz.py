"""Frames from NumPy archives in the layouts of MD17 and rMD17. Nothing is unpickled."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from mfjax.data.limits import check_size
from mfjax.data.readers.blocks import Block, Header
from mfjax.data.readers.forces import force_column
from mfjax.data.readers.keys import fitting_word, names_an_energy
from mfjax.data.readers.periodicity import CELL_NAMES, Cell, cell_from
from mfjax.errors import MfjaxError
from mfjax.names import name_key
from mfjax.runtime.memory import require_memory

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
    names = [_find(arrays, choices) for choices in (_NUMBERS, _POSITIONS)]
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
    numbers, cells = np.broadcast_to(numbers, positions.shape[:2]), _cells(arrays, len(positions))
    # r_unit and e_unit, as sGDML writes them, and their like.
    units = {
        name_key(name).removesuffix("s").removesuffix("unit"): str(array.astype(str).item())
        for name, array in arrays.items()
        if name_key(name).endswith(("unit", "units")) and array.size == 1
    }
    if plain := _find(arrays, ["units", "unit"]):
        units["units"] = " ".join(dict.fromkeys(arrays.pop(plain).astype(str).ravel().tolist()))
    if "r" in units and names[1].lower() == "r":
        units["positions"] = units["r"]
    levels, table = _find(arrays, ["levels"]), _find(arrays, ["E"])
    if levels and table and arrays[table].shape == (len(positions), arrays[levels].size):
        columns = arrays.pop(levels).astype(str).ravel().tolist()
        arrays |= dict(zip(columns, arrays.pop(table).T, strict=True))
        energy = units.get("e") or units.get("energy")
        energy = energy or fitting_word("units", units.get("units", ""), names_an_energy)
        units = dict.fromkeys(columns, energy) | units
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
    forces = {name: a for name, a in arrays.items() if a.shape == positions.shape and force_column(name)}
    for start in range(0, len(numbers), _FRAMES_PER_BLOCK):
        rows = slice(start, start + _FRAMES_PER_BLOCK)
        real = numbers[rows] != 0
        columns = {
            name: (a[rows].astype(str) if a.dtype.kind == "S" else a[rows]).tolist()
            for name, a in keys.items()
        }
        headers = [
            Header({name: str(texts[row]) for name, texts in columns.items()}, cell)
            for row, cell in enumerate(cells[rows])
        ]
        vectors = {name: array[rows][real] for name, array in forces.items()}
        atoms = numbers[rows][real].astype(int), positions[rows][real].astype(float)
        yield Block(headers, real.sum(axis=1).tolist(), *atoms, vectors, units)


def _find(arrays: dict[str, Any], choices: Sequence[str]) -> str | None:
    """The array with one of these names, in any case unless one is spelled just so."""
    alike = (name for choice in choices for name in arrays if name_key(name) == name_key(choice))
    return next((choice for choice in choices if choice in arrays), next(alike, None))


def _cells(arrays: dict[str, Any], count: int) -> list[Cell | None]:
    """Each frame's cell, from an array that holds one for all the frames or one for each."""

    def by_frame(names: Sequence[str], *shapes: tuple[int, ...]) -> Sequence[Any] | None:
        for name, array in arrays.items():
            if name_key(name) in names and array.dtype.kind in "biuf":
                for shape in shapes:
                    if array.shape in (shape, (1, *shape), (count, *shape)):
                        rows = np.broadcast_to(array, (count, *shape)).reshape(count, -1)
                        return list(map(tuple, rows.tolist()))
        return None

    vectors, pbc = by_frame(CELL_NAMES, (3, 3), (9,), (6,), (3,)), by_frame(["pbc"], (3,), ())
    return list(map(cache(cell_from), vectors or [()] * count, pbc or [None] * count))
