"""The QeMFi set: a file QeMFi_NAME.npz for each of nine molecules, with CAM-B3LYP in five bases."""

from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from mfjax.data.dataset import Dataset
from mfjax.data.labels import Labels
from mfjax.errors import MfjaxError, about
from mfjax.names import find_name

# The paper's split is a shuffle of the molecules stacked in this order.
MOLECULES = ("urea", "acrolein", "alanine", "sma", "nitrophenol", "urocanic", "dmabn", "thymine", "o-hbdi")
LEVELS = ("STO-3G", "3-21G", "6-31G", "def2-SVP", "def2-TZVP")
_UNITS = {"energy": "hartree", "excitation_1": "cm-1", "excitation_2": "cm-1", "electronic_dipole": "e*bohr"}
_PREFIX = "qemfi_"


def qemfi_files(path: Path) -> list[Path]:
    """`path` if it is one of the set's files, or those that lie in the folder `path`."""
    if not path.exists():
        return []
    found = sorted(path.iterdir()) if path.is_dir() else [path]
    return [file for file in found if file.name.lower().startswith(_PREFIX) and file.suffix == ".npz"]


def read_qemfi(files: Sequence[Path]) -> Dataset:
    """The four properties that the paper learns, with each molecule's job times where its file has them."""
    named = {file.stem[len(_PREFIX) :]: file for file in files}
    places = {name: find_name(name, MOLECULES) for name in named}
    numbers, positions, ids, values, costs = [], [], [], [], []
    for name in sorted(named, key=lambda name: len(MOLECULES) if places[name] is None else places[name] or 0):
        with about(named[name]):
            z, r, table, seconds = _read_molecule(named[name])
        numbers += [z] * len(r)
        positions += list(r)
        ids += [f"{name}-{row}" for row in range(len(r))]
        values.append(table)
        costs.append(np.tile(seconds, (len(r), 1)))
    data = Dataset.from_frames(numbers, positions, ids=ids)
    for (name, unit), table in zip(_UNITS.items(), np.concatenate(values, axis=1), strict=True):
        data = data.with_labels(
            name, Labels.from_array(table, LEVELS, unit=unit, costs=np.concatenate(costs))
        )
    return data


def _read_molecule(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Atomic numbers, positions, labels as (properties, frames, levels), and each level's seconds."""
    try:
        with np.load(path, allow_pickle=False) as file:
            numbers, positions, energies, states, dipoles = (file[k] for k in ("Z", "R", "SCF", "EV", "DPe"))
            seconds = file.get("t", np.full(len(LEVELS), np.nan))
        table = np.stack([energies, states[:, :, 0], states[:, :, 1], np.linalg.norm(dipoles, axis=2)])
        if table.shape[1:] != (len(positions), len(LEVELS)) or seconds.shape != (len(LEVELS),):
            raise ValueError(f"it needs {len(LEVELS)} levels for each geometry")
    except (KeyError, ValueError, IndexError, EOFError, BadZipFile) as error:
        raise MfjaxError(f"This is not a whole QeMFi file ({error}). Download it again.") from error
    return numbers, positions, table, seconds
