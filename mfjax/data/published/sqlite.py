"""SQLite databases of Fock matrices: opened read-only, and streamed into a store one matrix at a time."""

import hashlib
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from mfjax.data.dataset import Dataset, RowIndex
from mfjax.data.labels import Matrices
from mfjax.data.levels import Level
from mfjax.data.store import read_store, write_streamed
from mfjax.disk.overwriting import is_sqlite
from mfjax.errors import MfjaxError, about

Indices = Int[np.ndarray, " _rows"]
Parts = dict[str, Indices]
BASIS = "def2-svp"
# The angular momenta of def2-SVP's shells. ORCA and PySCF list them in this same order.
SHELLS = {1: (0, 0, 1)} | dict.fromkeys([6, 7, 8, 9], (0, 0, 0, 1, 1, 2))
_ASYMMETRY = 1e-4  # Eh: admits matrices that were printed to six decimals and kept in float32
_DAMAGED = "The database is damaged or in another layout: fetch it again."


class SqliteTable:
    """One table of a database. Rows count from 0 in stored order, and columns are found by position."""

    def __init__(self, connection: sqlite3.Connection, name: str) -> None:
        self._connection, self._name = connection, name
        self.columns: list[str] = [entry[1] for entry in connection.execute(f"PRAGMA table_info({name})")]
        self._keys = [key for (key,) in connection.execute(f"SELECT rowid FROM {name} ORDER BY rowid")]
        if not self._keys:
            raise MfjaxError("The database has no rows. Check that it was fetched whole.")

    def __len__(self) -> int:
        return len(self._keys)

    def choose(self, rows: RowIndex | None) -> Indices:
        """The rows that an index, a slice, a list or a mask selects; all of them for None."""
        try:
            selection = slice(None) if rows is None else rows if isinstance(rows, slice) else np.asarray(rows)
            chosen = np.atleast_1d(np.arange(len(self))[selection])
        except IndexError as error:
            raise MfjaxError(f"Choose whole row numbers from 0 to {len(self) - 1} ({error}).") from error
        if chosen.ndim != 1 or not chosen.size:
            raise MfjaxError("Choose a flat list of one or more rows.")
        return chosen

    def cells(self, rows: Iterable[int | np.integer], columns: Sequence[int]) -> Iterator[tuple[Any, ...]]:
        """The given columns of each row, fetched as they are wanted."""
        names = ", ".join('"' + self.columns[column].replace('"', '""') + '"' for column in columns)
        for row in rows:
            query = f"SELECT {names} FROM {self._name} WHERE rowid = ?"
            yield self._connection.execute(query, [self._keys[row]]).fetchone()


@contextmanager
def connect(path: str | Path) -> Generator[sqlite3.Connection, None, None]:
    """Open a database read-only. Refusals in the block get its name."""
    if not Path(path).is_file():
        raise MfjaxError(f"{path} is not a file. Check the path.")
    with about(path):
        if not os.access(path, os.R_OK):
            raise MfjaxError("You have no permission to read it. Ask its owner for that.")
        if not is_sqlite(path):
            raise MfjaxError("It is no SQLite database, such as QH9. Check the name, or fetch it again.")
        try:
            with closing(sqlite3.connect(f"{Path(path).resolve().as_uri()}?mode=ro", uri=True)) as connection:
                yield connection
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise MfjaxError(
                    "It is open for writing in another program. Close it there first."
                ) from error
            raise MfjaxError(f"SQLite cannot read it ({error}). Check that it was fetched whole.") from error


def table_names(connection: sqlite3.Connection) -> list[str]:
    return [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]


def unpack(blob: object, dtype: str, shape: tuple[int, ...], what: str) -> np.ndarray:
    """The array in a blob, which must have just the length that `shape` needs."""
    found = len(blob) if isinstance(blob, bytes) else 0
    wanted = np.dtype(dtype).itemsize * int(np.prod(shape))
    if not isinstance(blob, bytes) or found != wanted:
        raise MfjaxError(f"{what} has {found} bytes where {wanted} are needed. {_DAMAGED}")
    return np.frombuffer(blob, dtype).reshape(shape)


def count_orbitals(frames: Dataset) -> Int[np.ndarray, " frames"]:
    """The size of each frame's matrices in def2-SVP."""
    if (unknown := ~np.isin(frames.numbers, [0, *SHELLS]).all(axis=1)).any():
        raise MfjaxError(
            f"Frame {frames.ids[unknown.argmax()]} has an element beyond H, C, N, O and F. {_DAMAGED}"
        )
    counts = {number: sum(2 * degree + 1 for degree in shells) for number, shells in SHELLS.items()}
    return np.sum(
        [count * (frames.numbers == number).sum(axis=1) for number, count in counts.items()], axis=0
    )


def triangle(matrix: Float[np.ndarray, "size size"], what: str) -> Float[np.ndarray, " entries"]:
    """The lower triangle of a matrix in float64, with rounding errors between its halves averaged."""
    matrix = matrix.astype(np.float64)
    if not (np.isfinite(matrix).all() and np.abs(matrix - matrix.T).max() < _ASYMMETRY):
        raise MfjaxError(f"{what} is not finite and symmetric. {_DAMAGED}")
    return ((matrix + matrix.T) / 2)[np.tri(len(matrix), dtype=bool)]


def fingerprint(path: str | Path) -> str:
    """Tells databases apart without reading them. SQLite counts a file's changes in its header."""
    with Path(path).open("rb") as stream:
        return f"{Path(path).stat().st_size}:{hashlib.sha256(stream.read(2**20)).hexdigest()}"


def converted(
    frames: Dataset,
    level: Level,
    sizes: Int[np.ndarray, " frames"],
    triangles: Iterator[Float[np.ndarray, " _entries"]],
    store: str | Path | None = None,
    source: str = "",
) -> Dataset:
    """`frames` with their matrices mapped from `store`, or else from a temporary file that has no name."""
    if store is None:
        with tempfile.TemporaryDirectory(prefix="mfjax-") as folder:
            return converted(frames, level, sizes, triangles, Path(folder, "matrices.h5"))
    disk = next(parent for parent in Path(store).resolve().parents if parent.exists())
    needed, free = 8 * int(Matrices.packed_offsets(sizes)[-1]), shutil.disk_usage(disk).free
    if needed > free:
        raise MfjaxError(
            f"The matrices need {needed / 2**30:.1f} GiB in {disk}, and {free / 2**30:.1f} GiB are free. "
            "Read fewer rows, or put the store or TMPDIR on a larger disk."
        )
    write_streamed(frames, level, sizes, triangles, store, source)
    return read_store(store)


def shuffled_split(count: int, n_train: int, n_validation: int, seed: int) -> Parts:
    """NumPy's legacy permutation, which no release may change, cut in three."""
    parts = np.split(np.random.RandomState(seed).permutation(count), [n_train, n_train + n_validation])
    return named_parts(parts)


def named_parts(parts: Iterable[Indices]) -> Parts:
    return dict(zip(("train", "validation", "test"), parts, strict=True))
