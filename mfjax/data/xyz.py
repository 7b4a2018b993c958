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
from ase.io.extxyz import key_val_str_to_dict

from mfjax.data.frames import Block, Cell, Header
from mfjax.data.limits import check_size
from mfjax.errors import MfjaxError

_FRAMES_PER_BLOCK, _LONGEST_LINE = 4096, 2**20
_OTHER_EXPONENTS = re.compile(r"(?<=[\d.])([dD]|\*\^)(?=[+-]?\d)")
_PAIR = re.compile(r"""(?<![^\s="'])([^\s="']+|"[^"]*")\s*=\s*(?![^\s="']+\s*=)("[^"]*"|'[^']*'|\S*)""")
_BETWEEN_PAIRS = re.compile(r"[,;](?=\w+=)")
_COLON_PAIR = re.compile(r"\b([A-Za-z]\w*): *([-+]?\.?\d\S*)")  # as in xtb's "energy: -5.07"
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
    lines, row = enumerate(iter(partial(stream.readline, _LONGEST_LINE), ""), start=1), 0
    trailing = 0
    for number, line in lines:
        if not line.strip():
            continue
        if trailing and not line.strip().isdecimal():
            trailing -= 1
            continue
        if not (line.strip().isdecimal() and len(line.strip()) < 12 and int(line)):
            raise MfjaxError(
                f"Line {number} should hold a frame's atom count, not {line.strip()[:40]!r}. "
                "Check that this is an xyz file in UTF-8, and that the count before it is right."
            )
        check_size(1, int(line))
        body = [text for _, text in islice(lines, int(line) + 1)]
        if len(body) <= int(line):
            raise MfjaxError(f"The frame from line {number} is cut short. Complete or remove it.")
        if _BARE_STATE.fullmatch(body[0]):
            raise MfjaxError(
                f"Line {number + 1}, {body[0].strip()!r}, may be a charge and a multiplicity. Write those as "
                "charge=1 multiplicity=2, and anything else as a word."
            )
        pairs = _PAIR.findall(_BETWEEN_PAIRS.sub(" ", body[0])) or _COLON_PAIR.findall(body[0])
        # The values stay text, since ASE would turn the id 007 into the number 7.
        keys = {key.strip('"'): value.rstrip(",;").strip("\"'") for key, value in pairs}
        words = body[0].split() if body[0].startswith("gdb") else []
        if is_qm9 := len(words) == len(_QM9) + 2:
            keys = dict(zip(_QM9, (word.replace("*^", "e") for word in words[2:]), strict=True))
            keys["id"] = f"gdb_{words[1]}"
        trailing = 3 * is_qm9
        special = {
            key.lower(): keys.pop(key)
            for key in list(keys)
            if key.lower() in ("properties", "lattice", "pbc")
        }
        try:
            cell = _cell(special["lattice"], special.get("pbc", "T T T")) if "lattice" in special else None
        except ValueError as error:
            raise MfjaxError(
                f"Frame {row}, from line {number}: its Lattice or pbc cannot be read. Mend it."
            ) from error
        header = Header(keys, cell, "" if "=" in body[0] else body[0].strip(), name and f"{name}:{row}")
        yield _Frame(row, number, header, special.get("properties", ""), is_qm9, body[1:])
        row += 1


@lru_cache(maxsize=64)
def _cell(lattice: str, pbc: str) -> Cell:
    parsed = key_val_str_to_dict(f'Lattice="{lattice}" pbc="{pbc}"')
    periodic = np.broadcast_to(np.asarray(parsed["pbc"], int), 3).astype(bool)
    return tuple(parsed["Lattice"].T.astype(float).ravel().tolist()), tuple(periodic.tolist())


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
        if part.stop - part.start == (3 if "forces" in name else name.startswith("initial_"))
    }
    return Block(
        [frame.header for frame in frames],
        [len(frame.atoms) for frame in frames],
        np.array([_ELEMENTS[line[species.start]] for line in lines]),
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
