"""Folders and archives of xyz or sdf files. An archive is read in place, and nothing is unpacked."""

import io
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from os.path import commonpath
from pathlib import Path, PurePosixPath
from typing import Any

from mfjax.data.limits import check_size
from mfjax.data.readers.blocks import Block
from mfjax.data.readers.sdf import read_sdf
from mfjax.data.readers.xyz import read_xyz
from mfjax.data.tables.joining import natural_key
from mfjax.errors import MfjaxError, about

READABLE = (
    "mfjax reads xyz, extxyz and sdf files; outputs of ORCA, Gaussian, Psi4, Q-Chem and xtb; folders and "
    "archives of those; npz; ASE's db and traj; QeMFi, QH9 and MD17's Hamiltonians; and its own datasets."
)
_UNNAMED = "?"  # stands for a file's name, until all the names show which folders they share


def is_collection(path: Path) -> bool:
    return (
        path.is_dir()
        or path.suffix.lower() in (".zip", ".tgz")
        or ".tar" in map(str.lower, path.suffixes[-2:])
    )


def read_collection(path: Path) -> Iterator[Block]:
    """The files' frames, in the natural order of the files' names, which become their ids."""
    files = _read_each(path, is_xyz, read_xyz) or _read_each(path, _is_sdf, read_sdf)
    if not files:
        raise MfjaxError(f"There is no .xyz or .extxyz file in it, and no sdf file or output. {READABLE}")
    root = commonpath([PurePosixPath("/", name).parent for name in files])
    for name in sorted(files, key=natural_key):
        stem = str(PurePosixPath("/", name).relative_to(root).with_suffix(""))
        for block in files.pop(name):
            headers = [
                header._replace(file=stem + header.file.removeprefix(_UNNAMED)) for header in block.headers
            ]
            yield replace(block, headers=headers)


def _read_each(
    path: Path, is_wanted: Callable[[str], bool], read: Callable[[Any, str], Iterator[Block]]
) -> dict[str, list[Block]]:
    files, count = {}, 0
    for name, stream in members(path, is_wanted):
        with about(name), io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace") as text:
            files[name] = []
            for block in read(text, _UNNAMED):
                files[name].append(block)
                check_size(count := count + len(block.counts), 1)
            if not files[name]:
                raise MfjaxError("The file is empty. Remove it.")
    return files


def members(path: Path, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, Any]]:
    """The wanted files' names and binary streams. Hidden ones are an editor's or an operating system's."""

    def is_read(name: str) -> bool:
        is_hidden = any(part.startswith(".") and part != ".." for part in PurePosixPath(name).parts)
        return not is_hidden and is_wanted(name)

    if path.is_dir():
        for file in path.rglob("*"):
            if is_read(name := file.relative_to(path).as_posix()) and file.is_file():
                yield name, file.open("rb")
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            yield from ((name, archive.open(name)) for name in filter(is_read, archive.namelist()))
    else:
        with tarfile.open(path) as archive:
            for member in archive:
                name = member.name.removeprefix("./")
                if member.isfile() and is_read(name) and (stream := archive.extractfile(member)):
                    yield name, stream


def is_xyz(name: str) -> bool:
    return name.lower().endswith((".xyz", ".extxyz"))


def _is_sdf(name: str) -> bool:
    return name.lower().endswith(".sdf")
