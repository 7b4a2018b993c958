"""The outputs of other programs in a file, a folder or an archive, among whatever else lies there."""

import posixpath
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from io import TextIOWrapper
from pathlib import Path, PurePosixPath
from typing import Any

from ase.io.formats import open_with_compression

from mfjax.data.dataset import Dataset
from mfjax.data.outputs import xtb
from mfjax.data.outputs.gathering import gathered, listed
from mfjax.data.outputs.programs import HEAD, is_output, is_xtb, read_job
from mfjax.data.readers.archives import is_collection, is_xyz, members
from mfjax.data.tables.joining import natural_key
from mfjax.errors import MfjaxError

_MAY_BE_OUTPUT = re.compile(r"(?i).*\.(out|log|output|qc?out|dat|txt|o\d+)")
# Files that xtb and ORCA write for themselves, some with a banner.
_BY_PRODUCT = re.compile(r"g98\.out|xtb(opt|scan)\.log|.*_atom\d+\.out")
_SCHEDULERS = re.compile(r"slurm.*|nohup\.out")


class Outputs:
    """What `path` holds: the outputs' `files`, which may be none, and perhaps xyz files."""

    def __init__(self, path: Path) -> None:
        self.path, self._is_one = path, not is_collection(path)
        self.files: list[str] = []
        self._others, self._xyz, self._mentioned, self._needed = [], [], set(), set()

        def may_be_output(name: str) -> bool:
            if is_xyz(name):
                self._xyz.append(name)
                return False
            is_usual = _MAY_BE_OUTPUT.fullmatch(name) and not _BY_PRODUCT.fullmatch(posixpath.basename(name))
            return self._is_one or bool(is_usual)

        for name, head in self._texts(may_be_output, HEAD):
            (self.files if is_output(head) else self._others).append(name)
            if is_output(head):
                words = (word.strip("\"'") for word in head.split() if ".xyz" in word)
                self._mentioned |= {_beside(name, word) for word in words}
                if is_xtb(head):
                    self._needed |= {
                        _beside(name, own(head)) for own in (xtb.geometry_file, xtb.gradient_file)
                    }

    @property
    def has_xyz(self) -> bool:
        return bool(self._xyz)

    @property
    def has_own_xyz(self) -> bool:
        """Whether some xyz file is neither named in an output nor after one."""
        stems = {posixpath.splitext(name)[0] for name in self.files}
        return any(
            name not in self._mentioned
            and re.sub(r"(_trj|\.xtbopt)?\.\w+$", "", name) not in stems
            and not posixpath.basename(name).startswith("xtb")
            for name in self._xyz
        )

    def read(self, levels: Sequence[str]) -> Dataset:
        if not can_read():
            raise MfjaxError("Other programs' outputs are read with cclib. Install mfjax's extra `outputs`.")
        companions, jobs, geometries = self._companions(), {}, {}
        for name, text in self._texts(set(self.files).__contains__):
            job = read_job(text, lambda other, name=name: companions.get(_beside(name, other), ""))
            if is_xtb(text) and job.succeeded and (source := xtb.geometry_file(text)):
                first = geometries.setdefault((_beside(name, source), job.level, job.kind), name)
                if first != name and abs(jobs[first].energy - job.energy) > 1e-6:
                    job = replace(
                        job, refusal=f"{first} has another energy for {source}, so that file changed"
                    )
            jobs[name] = job
        self._warn_of_others()
        return gathered({name: jobs[name] for name in sorted(jobs, key=natural_key)}, levels)

    def _warn_of_others(self) -> None:
        """A job that never started leaves an empty file, or one line from the shell."""
        stems = {posixpath.splitext(name)[0] for name in self.files}
        unread = [
            name
            for name in sorted(self._others, key=natural_key)
            if name.lower().endswith((".out", ".log"))
            and posixpath.splitext(name)[0] not in stems
            and not _SCHEDULERS.fullmatch(posixpath.basename(name))
        ]
        if unread:
            warnings.warn(f"These hold no output of a known program: {listed(unread)}.", stacklevel=2)

    def _companions(self) -> dict[str, str]:
        """The geometries and gradients of xtb's jobs."""
        if not self._needed:
            return {}
        if not (self._is_one or self.path.is_dir()):
            return dict(self._texts(self._needed.__contains__))
        folder = self.path.parent if self._is_one else self.path
        files = {name: folder / name for name in self._needed}
        return {name: _text(file.open("rb")) for name, file in files.items() if file.is_file()}

    def _texts(self, is_wanted: Callable[[str], bool], size: int = -1) -> Iterator[tuple[str, str]]:
        if not self._is_one:
            yield from ((name, _text(stream, size)) for name, stream in members(self.path, is_wanted))
        elif is_wanted(name := re.sub(r"\.(gz|bz2|xz)$", "", self.path.name)):
            yield name, _text(open_with_compression(str(self.path), "rb"), size)


def can_read() -> bool:
    return bool(find_spec("cclib"))


def _text(stream: Any, size: int = -1) -> str:
    with TextIOWrapper(stream, encoding="utf-8-sig", errors="replace") as text:
        return text.read(size)


def _beside(name: str, other: str) -> str:
    return posixpath.normpath(PurePosixPath(name).parent / other)
