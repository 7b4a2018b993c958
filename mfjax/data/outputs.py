"""What may be written where. A slip in a file name must not turn days of labelling into a model."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import h5py

from mfjax.errors import MfjaxError

_STORED = ("dataset", "kernel model", "network")
_HDF5, _TABLES = (".h5", ".hdf5"), (".csv", ".tsv", ".txt")
_ONLY_READ = (".xyz", ".extxyz", ".npz", ".npy", ".traj", ".xlsx", ".gz", ".bz2", ".xz", ".zip", ".tar")


def is_sqlite(path: str | Path) -> bool:
    with suppress(OSError), Path(path).open("rb") as stream:
        return stream.read(16) == b"SQLite format 3\0"
    return False


def check_replaceable(path: Path, kind: str) -> None:
    """Refuse a name that promises another format, a database, and an HDF5 file of another kind."""
    own, other = (_HDF5, _TABLES) if kind in _STORED else (_TABLES, _HDF5)
    if path.suffix.lower() in _ONLY_READ + other:
        raise MfjaxError(f"A {kind} is not written as {path.suffix}. End the name {path} in {own[0]}.")
    if path.is_file() and is_sqlite(path):
        raise MfjaxError(f"{path} is a database, which mfjax never writes. Choose another output.")
    if path.is_file() and h5py.is_hdf5(path):
        with suppress(OSError), h5py.File(path, "r") as file:  # a damaged file has nothing to lose
            if (found := file.attrs.get("mfjax_kind")) != kind:
                held = f"an mfjax {found}" if found else "another program's data"
                raise MfjaxError(f"{path} holds {held}. Remove it, or choose another output.")


def check_output(output: Path, kind: str, *inputs: Path | None, columns: Sequence[str] = ()) -> None:
    """Refuse before the work, not after it, an output that cannot be written or would replace an input.

    A table with `columns` replaces no table that has others.
    """
    if output.is_dir():
        raise MfjaxError(f"{output} is a folder. Name a file to write.")
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise MfjaxError(f"{output} is also an input. Choose another output.")
    check_replaceable(output, kind)
    if columns and output.is_file():
        with output.open(encoding="utf-8-sig", errors="replace") as stream:
            if stream.readline().strip() != ",".join(columns) and stream.read(1):
                raise MfjaxError(
                    f"{output} holds another kind of table. Remove it, or choose another output."
                )
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise MfjaxError(f"{output} cannot be written ({error.strerror}). Choose another folder.") from error
