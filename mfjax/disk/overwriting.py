"""What may be written where. An output replaces only an earlier one of its kind, which its contents show."""

import os
import re
import stat
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import h5py

from mfjax.disk.hdf5 import open_hdf5
from mfjax.errors import MfjaxError

_STORED = ("dataset", "kernel model", "network")
_HDF5, _TABLES = (".h5", ".hdf5"), (".csv", ".tsv", ".txt")
_XYZ = (".extxyz", ".xyz")
_ONLY_READ = (".npz", ".npy", ".traj", ".xlsx", ".gz", ".bz2", ".xz", ".zip", ".tar")
FOREIGN = "unknown"
_PAGE = rb"<!doctype html>.{,200}<title>%b</title>\s<style>\s+body \{ font: 16px/1.55 system-ui,[^\n]*#1c2430"
# How each kind of file begins. A program that edits a figure leaves other marks than Matplotlib's.
_MARKS = (
    ("demo report", _PAGE % rb"mfjax demo"),
    ("report", _PAGE % rb"[^<]*"),
    ("report", rb"property,unit,method,baseline,growth,n_target,[a-z_,]*,query_cost(,training_seconds)?\n"),
    ("xyz of labels", rb"\d+\n[^\n]* mfjax=labels\n"),
    ("xyz of predictions", rb"\d+\n[^\n]* mfjax=predictions\n"),
    ("figure", rb"\x89PNG.{,64}tEXtSoftware\0mfjax"),
    ("figure", rb'<\?xml version="1.0" encoding="utf-8".{,1024}<dc:title>mfjax</dc:title>'),
    ("figure", rb"%PDF-1.4\n%\xac\xdc \xab\xba\n(?!.*/Producer).*\nstartxref\n\d+\n%%EOF\n\Z"),
)
_HEADER = re.compile(rb"\w+(,\w+)+(?=\n)")
_BYTES_READ = 2**24


def is_xyz(path: Path) -> bool:
    """Whether an output's name asks for extended xyz."""
    return path.suffix.lower() in _XYZ


def is_sqlite(path: str | Path) -> bool:
    with suppress(OSError), Path(path).open("rb") as stream:
        return stream.read(16) == b"SQLite format 3\0"
    return False


def kind_of(path: Path) -> str | None:
    """The kind of output that a file is, or else `FOREIGN`. None if there is nothing to lose."""
    check_writable(path)
    if not path.exists() or path.stat().st_size == 0:
        return None
    if h5py.is_hdf5(path):
        with open_hdf5(path, "Remove it, or choose another output.") as file:
            return str(file.attrs.get("mfjax_kind", FOREIGN))
    with path.open("rb") as stream:
        start = stream.read(_BYTES_READ)
    for kind, mark in _MARKS:
        if re.match(mark, start, re.DOTALL):
            return kind
    return _table_of(header[0].decode().split(",")) if (header := _HEADER.match(start)) else FOREIGN


def check_writable(path: Path) -> None:
    """Refuse what is there, unless it is an ordinary file that may be read and written."""
    try:
        mode = path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise MfjaxError(f"{path} cannot be written ({error.strerror}). Choose another output.") from error
    if not stat.S_ISREG(mode):
        what = "a folder" if stat.S_ISDIR(mode) else "a pipe, a socket or a device"
        raise MfjaxError(f"{path} is {what}. Name a file to write.")
    # Renaming a draft over the file would ask only the folder's permission.
    if not (mode & 0o222 and os.access(path, os.R_OK | os.W_OK)):
        raise MfjaxError(f"{path} is protected by its permissions. Change them, or choose another output.")


def check_same_kind(path: Path, kind: str) -> None:
    """Refuse a file that is neither empty nor an earlier output of this `kind`."""
    if (found := kind_of(path)) in (None, kind):
        return
    if is_sqlite(path):
        raise MfjaxError(f"{path} is a database, which mfjax never writes. Choose another output.")
    if found == FOREIGN:
        held = "another program's data, or output that mfjax does not know for its own"
    else:
        held = "another kind of table" if str(found).startswith("table") else f"an mfjax {found}"
    raise MfjaxError(f"{path} holds {held}. Remove it, or choose another output.")


def check_replaceable(path: Path, kind: str, columns: Sequence[str] = ()) -> None:
    """Refuse a name that promises another format, and a file of another kind. A table's is its `columns`."""
    own = _HDF5 if kind in _STORED else _XYZ if kind.startswith("xyz") else _TABLES
    if path.suffix.lower() in set(_ONLY_READ + _HDF5 + _XYZ + _TABLES) - set(own):
        raise MfjaxError(f"A {kind} is not written as {path.suffix}. End the name {path} in {own[0]}.")
    check_same_kind(path, _table_of(columns) if columns else kind)


def check_output(output: Path, kind: str, *inputs: Path | None, columns: Sequence[str] = ()) -> None:
    """Refuse before the work, not after it, an output that cannot be written or would replace other data."""
    check_writable(output)
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise MfjaxError(f"{output} is also an input. Choose another output.")
    check_replaceable(output, kind, columns)
    folder = output.resolve().parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(b"\0")  # an empty file would fit on a full disk
    except OSError as error:
        raise MfjaxError(f"{output} cannot be written ({error.strerror}). Choose another folder.") from error


def _table_of(columns: Sequence[str]) -> str:
    return f"table of {','.join(columns)}"
