"""Folders and archives of xyz files. An archive is read in place, and nothing is unpacked."""

import io
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from os.path import commonpath
from pathlib import Path, PurePosixPath
from typing import Any

from mfjax.data.limits import check_size
from mfjax.data.readers.blocks import Block
from mfjax.data.readers.xyz import read_xyz
from mfjax.data.tables.joining import natural_key
from mfjax.errors import MfjaxError, about

_UNNAMED = "?"  # stands for a file's name, until all the names show which folders they share


def is_collection(path: Path) -> bool:
    return (
        path.is_dir()
        or path.suffix.lower() in (".zip", ".tgz")
        or ".tar" in map(str.lower, path.suffixes[-2:])
    )


def read_collection(path: Path) -> Iterator[Block]:
    """The files' frames, in the natural order of the files' names, which become their ids."""
    files, count = {}, 0
    for name, stream in _members(path):
        with about(name), io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace") as text:
            files[name] = []
            for block in read_xyz(text, _UNNAMED):
                files[name].append(block)
                check_size(count := count + len(block.counts), 1)
            if not files[name]:
                raise MfjaxError("The file is empty. Remove it.")
    if not files:
        raise MfjaxError("There is no .xyz or .extxyz file in it. Check the path.")
    root = commonpath([PurePosixPath("/", name).parent for name in files])
    for name in sorted(files, key=natural_key):
        stem = str(PurePosixPath("/", name).relative_to(root).with_suffix(""))
        for block in files.pop(name):
            headers = [
                header._replace(file=stem + header.file.removeprefix(_UNNAMED)) for header in block.headers
            ]
            yield replace(block, headers=headers)


def _members(path: Path) -> Iterator[tuple[str, Any]]:
    if path.is_dir():
        for file in path.rglob("*"):
            if _is_xyz(name := file.relative_to(path).as_posix()) and file.is_file():
                yield name, file.open("rb")
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            yield from ((name, archive.open(name)) for name in filter(_is_xyz, archive.namelist()))
    else:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.isfile() and _is_xyz(member.name) and (stream := archive.extractfile(member)):
                    yield member.name, stream


def _is_xyz(name: str) -> bool:
    """Hidden files and folders are an editor's or an operating system's."""
    path = PurePosixPath(name)
    hidden = any(part.startswith(".") and part != ".." for part in path.parts)
    return path.suffix.lower() in (".xyz", ".extxyz") and not hidden
