"""The MD17 Hamiltonians of SchNOrb: ASE databases of ORCA's matrices, and the splits that QHNet uses."""

import base64
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from ase.db.core import bytes_to_object
from ase.io.jsonio import decode

from mfjax.data.dataset import Dataset, RowIndex
from mfjax.data.levels import Level
from mfjax.data.published.orca import Matrix, fits_geometry, to_pyscf
from mfjax.data.published.sqlite import (
    BASIS,
    Indices,
    Parts,
    SqliteTable,
    connect,
    converted,
    count_orbitals,
    shuffled_split,
    table_names,
    triangle,
    unpack,
)
from mfjax.errors import MfjaxError

_COLUMNS = ("numbers", "positions", "data")
# By the counts of H, C, N and O: water, ethanol, malondialdehyde and uracil.
_N_TRAIN: dict[tuple[int, ...], int] = {
    (2, 0, 0, 1): 500,
    (6, 2, 0, 1): 25_000,
    (4, 3, 0, 2): 25_000,
    (4, 4, 2, 2): 25_000,
}
_N_VALIDATION = 500


def read_schnorb(path: str | Path, *, rows: RowIndex | None = None) -> Dataset:
    """Frames and PBE/def2-SVP Fock matrices, in PySCF's order, from a `schnorb_hamiltonian_*.db`.

    `rows` chooses and orders the frames, which are named by their row. ORCA's grid is none of PySCF's, so
    the labels are declared to be at the default grid and auxiliary basis.
    """
    with _opened(path) as table:
        distinct, places = np.unique(table.choose(rows), return_inverse=True)
        frames = _frames(table, distinct)
        sizes = count_orbitals(frames)

        def triangles() -> Iterator[np.ndarray]:
            for index, (cell,) in enumerate(table.cells(distinct, [table.columns.index("data")])):
                row, (numbers, positions) = int(distinct[index]), frames.frame(index)
                hamiltonian, overlap = to_pyscf(*_matrices(cell, row, int(sizes[index])), numbers)
                if index == 0 and not fits_geometry(overlap, numbers, positions):
                    raise MfjaxError(
                        f"The overlap in row {row} does not fit its geometry in ORCA's orbital order. "
                        "Build a Dataset from the arrays of a database in another order."
                    )
                yield triangle(hamiltonian, f"The Hamiltonian in row {row}")

        return converted(frames, Level.parse(f"pbe/{BASIS}"), sizes, triangles())[places]


def schnorb_split(path: str | Path) -> Parts:
    """QHNet's rows under "train" (500 for water, else 25,000), "validation" (500) and "test" (the rest)."""
    with _opened(path) as table:
        numbers = _frames(table, np.arange(1)).numbers
        n_train = _N_TRAIN.get(tuple(int((numbers == number).sum()) for number in (1, 6, 7, 8)))
        if n_train is None:
            raise MfjaxError(
                "Only water, ethanol, malondialdehyde and uracil have a split. Choose your own rows."
            )
        if len(table) <= n_train + _N_VALIDATION:
            raise MfjaxError(
                f"The split needs more than {n_train + _N_VALIDATION} rows, and there are {len(table)}. "
                "Choose your own rows."
            )
        return shuffled_split(len(table), n_train, _N_VALIDATION, seed=42)


@contextmanager
def _opened(path: str | Path) -> Generator[SqliteTable, None, None]:
    # ASE's own `connect` would open the file for writing.
    with connect(path) as connection:
        table = SqliteTable(connection, "systems") if "systems" in table_names(connection) else None
        if table is None or not set(_COLUMNS) <= set(table.columns):
            raise MfjaxError(
                "This SQLite file is not an ASE database. Build a Dataset from its arrays instead."
            )
        yield table


def _frames(table: SqliteTable, rows: Indices) -> Dataset:
    numbers, positions = [], []
    cells = table.cells(rows, [table.columns.index(name) for name in _COLUMNS[:2]])
    for row, (z, r) in zip(rows, cells, strict=True):
        size = len(z) // 4 if isinstance(z, bytes) else 1
        numbers.append(unpack(z, "<i4", (size,), f"The list of atoms in row {row}"))
        positions.append(unpack(r, "<f8", (size, 3), f"The geometry in row {row}"))
    return Dataset.from_frames(numbers, positions, ids=list(map(str, rows)))


def _matrices(cell: object, row: int, size: int) -> tuple[Matrix, Matrix]:
    """The Hamiltonian and the overlap in a row's data."""
    try:
        # Both decoders read JSON and raw numbers, and unpickle nothing.
        data = bytes_to_object(cell) if isinstance(cell, bytes) else decode(cell)
        matrices = _array(data, "hamiltonian"), _array(data, "overlap")
    except (AssertionError, KeyError, TypeError, ValueError) as error:
        raise MfjaxError(
            f"Row {row} holds no readable hamiltonian and overlap ({type(error).__name__}: {error}). If this "
            "is SchNOrb's database, fetch it again. Export any other ASE database to extxyz."
        ) from error
    for matrix in matrices:
        if matrix.shape != (size, size):
            raise MfjaxError(
                f"Row {row} holds a matrix of shape {matrix.shape}, and {BASIS} gives {size} orbitals. "
                "Build a Dataset from the arrays of a database in another basis."
            )
    return matrices


def _array(data: Any, name: str) -> np.ndarray:
    values = data[name]
    if isinstance(values, str):  # as early SchNetPack wrote arrays
        values = np.frombuffer(base64.b64decode(values), data[f"_dtype_{name}"]).reshape(
            data[f"_shape_{name}"]
        )
    return np.asarray(values, np.float64)
