"""Frames from xyz and extended xyz text, QM9's layout included.

The lines are split here, thousands of frames at a time. ASE's reader is too slow for a million frames,
and stops silently at a blank line.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from io import TextIOBase
from itertools import chain, groupby, islice
from typing import NamedTuple

import numpy as np
from ase.data import atomic_numbers

from mfjax.data.limits import check_size
from mfjax.data.readers.blocks import Block, Header
from mfjax.data.readers.comments import read_comment, split_pairs
from mfjax.data.readers.forces import force_column
from mfjax.data.readers.periodicity import cell_from
from mfjax.errors import MfjaxError

_FRAMES_PER_BLOCK, _LONGEST_LINE = 4096, 2**20
_OTHER_EXPONENTS = re.compile(r"(?<=[\d.])([dD]|\*\^)(?=[+-]?\d)")
# ASE's VEC1 and Gaussian's Tv, which follow the atoms whether or not the count includes them.
_VECTOR = re.compile(r"\s*(VEC[123]|Tv)\s", re.IGNORECASE)
# O1 and Cl12. In capitals, two letters are as likely a protein's names: HG1 and CD1 are no metals.
_NUMBERED = re.compile(r"([A-Z][a-z]?|[a-z]|CL|BR|cl|br)[_-]?\d+")
_BARE_STATE = re.compile(r"\s*(?!0\s+1\s*$)[-+]?\d\s+[1-9]\s*")
_ELEMENTS = {
    spelling: number
    for symbol, number in atomic_numbers.items()
    for spelling in (symbol, symbol.upper(), symbol.lower(), str(number))
    if number
}
_PLAIN = "species:S:1:pos:R:3"
# QM9's comment line is "gdb", an index and these, and three more lines follow the atoms.
_QM9 = (
    dict.fromkeys(["A", "B", "C"], "GHz")
    | {"mu": "debye", "alpha": "bohr^3"}
    | dict.fromkeys(["homo", "lumo", "gap"], "hartree")
    | {"r2": "bohr^2"}
    | dict.fromkeys(["zpve", "U0", "U", "H", "G"], "hartree")
    | {"Cv": "cal/(mol K)"}
)


class _Frame(NamedTuple):
    row: int
    line: int
    header: Header
    properties: str
    is_qm9: bool
    atoms: list[str]


def read_xyz(stream: TextIOBase, name: str = "") -> Iterator[Block]:
    """The frames of a file. With a `name`, its only frame is called so, or its frames `name:0` and so on."""
    frames = _split_frames(stream, name)
    first = list(islice(frames, 2))
    if name and len(first) == 1:
        first = [first[0]._replace(header=first[0].header._replace(file=name))]
    for _, alike in groupby(chain(first, frames), lambda frame: frame.properties):
        while some := list(islice(alike, _FRAMES_PER_BLOCK)):
            try:
                block = _block(some)
            except (ValueError, KeyError, IndexError):
                for frame in some:
                    _check(frame)
                raise
            yield block


def _split_frames(stream: TextIOBase, name: str) -> Iterator[_Frame]:
    for row, (number, comment, atoms, vectors) in enumerate(_split_lines(stream)):
        if _BARE_STATE.fullmatch(comment):
            raise MfjaxError(
                f"Line {number + 1}, {comment.strip()!r}, may be a charge and a multiplicity. Write those as "
                "charge=1 multiplicity=2, and anything else as a word."
            )
        try:
            keys, properties, cell = read_comment(comment)
            if vectors:
                given = np.array([line.split()[1:] for line in vectors], float)
                is_off = cell is None and "pbc" in map(str.lower, split_pairs(comment))
                cell = None if is_off else cell_from(np.vstack([given, np.zeros((3, 3))])[:3], None)
        except MfjaxError as error:
            raise MfjaxError(f"Frame {row}, from line {number}: {error}") from error
        except ValueError as error:
            raise MfjaxError(
                f"Frame {row}, from line {number}: its Lattice or pbc cannot be read. Mend it."
            ) from error
        if is_qm9 := _is_qm9(comment):
            _, index, *words = comment.replace("*^", "e").split()
            keys = dict(zip(_QM9, words, strict=True)) | {"id": f"gdb_{index}"}
        header = Header(keys, cell, "" if "=" in comment else comment.strip(), name and f"{name}:{row}")
        yield _Frame(row, number, header, properties, is_qm9, atoms)


def _split_lines(stream: TextIOBase) -> Iterator[tuple[int, str, list[str], list[str]]]:
    """Each frame's first line number, its comment, its atoms' lines, and those of any cell vectors."""
    lines = enumerate(iter(partial(stream.readline, _LONGEST_LINE), ""), start=1)
    frame, trailing = None, 0
    for number, line in lines:
        count = line.strip()
        if not count:
            continue
        if not count.isdecimal():
            if trailing:
                trailing -= 1
                continue
            if frame and _VECTOR.match(line):
                frame[3].append(line)
                continue
        if frame:
            yield frame
        if not (count.isdecimal() and len(count) < 12 and int(count)):
            raise MfjaxError(
                f"Line {number} should hold a frame's atom count, not {count[:40]!r}. "
                "Check that this is an xyz file in UTF-8, and that the count before it is right."
            )
        check_size(1, int(count))
        body = [text for _, text in islice(lines, int(count) + 1)]
        if len(body) <= int(count):
            raise MfjaxError(f"The frame from line {number} is cut short. Complete or remove it.")
        vectors = []
        while len(body) > 2 and _VECTOR.match(body[-1]):
            vectors.insert(0, body.pop())
        frame, trailing = (number, body[0], body[1:], vectors), 3 if _is_qm9(body[0]) else 0
    if frame:
        yield frame


def _is_qm9(comment: str) -> bool:
    return comment.startswith("gdb") and len(comment.split()) == len(_QM9) + 2


@lru_cache(maxsize=4096)
def _element(label: str) -> int:
    numbered = _NUMBERED.fullmatch(label)
    if (symbol := numbered[1] if numbered else label) not in _ELEMENTS:
        raise KeyError(label)
    return _ELEMENTS[symbol]


def _block(frames: Sequence[_Frame]) -> Block:
    fields, columns, start = (frames[0].properties or _PLAIN).split(":"), {}, 0
    for name, width in zip(fields[::3], map(int, fields[2::3]), strict=True):
        columns[name.lower()], start = slice(start, start + width), start + width
    species, positions = (
        next((columns[name] for name in names if name in columns), None)
        for names in (("species", "symbols", "z", "numbers"), ("pos", "positions"))
    )
    if species is None or positions is None or positions.stop != positions.start + 3:
        raise ValueError("its Properties must name the columns species and pos")
    lines = [line.split() for frame in frames for line in frame.atoms]
    widths = set(map(len, lines))
    if min(widths) < start or (frames[0].properties and max(widths) > start):
        raise ValueError(f"each atom's line needs {start} columns")

    def numbers_in(part: slice) -> np.ndarray:
        cells = [cell for line in lines for cell in line[part]]
        try:
            return np.array(cells, float).reshape(len(lines), -1)
        except ValueError:
            return np.array([float(_OTHER_EXPONENTS.sub("e", cell)) for cell in cells]).reshape(
                len(lines), -1
            )

    wanted = {
        name: numbers_in(part)
        for name, part in columns.items()
        if part.stop - part.start == (3 if force_column(name) else name.startswith("initial_"))
    }
    return Block(
        [frame.header for frame in frames],
        [len(frame.atoms) for frame in frames],
        np.array([_element(line[species.start]) for line in lines]),
        numbers_in(positions),
        wanted,
        _QM9 if frames[0].is_qm9 else {},
    )


def _check(frame: _Frame) -> None:
    try:
        _block([frame])
    except (ValueError, KeyError, IndexError) as error:
        cause = f"{error} is no element" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise MfjaxError(
            f"Frame {frame.row}, from line {frame.line}: {cause}. Mend or remove that frame."
        ) from error
