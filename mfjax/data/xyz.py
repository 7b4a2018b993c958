"""Frames from xyz and extended xyz files, parsed by ASE."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols
from ase.io.extxyz import XYZError, key_val_str_to_dict, read_xyz
from ase.neighborlist import neighbor_list
from jaxtyping import Float

from mfjax.data.dataset import Dataset
from mfjax.data.levels import find_name
from mfjax.data.table import parse_numbers
from mfjax.errors import MfjaxError, MissingLevelError

# A cell is a mere box when the molecule stays this many Å from its periodic images.
_VACUUM = 4.0
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[+-]?\d)")
_ATOMIC_NUMBER = re.compile(r"^[ \t]*(\d+)(?=\s)", re.M)
_PAIR = re.compile(r"""([^\s="']+|"[^"]*")\s*=\s*(?![^\s="']+\s*=)("[^"]*"|'[^']*'|\S*)""")


@dataclass(frozen=True)
class Frames:
    """Structures, their comment lines, the key=value text on those, and their per-atom forces by name."""

    data: Dataset
    keys: list[dict[str, str]]
    comments: list[str]
    vectors: list[dict[str, Float[np.ndarray, "_atoms 3"]]]

    @property
    def names(self) -> list[Sequence[str]]:
        """Whatever might name the frames: their ids if they have some, other keys, or whole comments."""
        ids = [self.data.ids] if any(_look_up(pairs, "id") for pairs in self.keys) else []
        return [*ids, *([pairs.get(key, "") for pairs in self.keys] for key in self.keys[0]), self.comments]

    def column(self, level: str) -> tuple[str, Float[np.ndarray, " frames"]]:
        """The file's spelling of the key `level` and its values, NaN in frames that lack it."""
        found = [_look_up(keys, level) for keys in self.keys]
        if not any(found):
            names = ", ".join(dict.fromkeys(name for keys in self.keys for name in keys)) or "none"
            raise MissingLevelError(
                f"No frame has the key {level!r}. "
                f"Choose from the file's keys ({names}), or give a table of labels."
            )
        name = next(pair[0] for pair in found if pair)
        places = [f"frame {frame}, key {name}" for frame in self.data.ids]
        return name, parse_numbers([pair[1] if pair else "" for pair in found], places)

    def forces(self, levels: Sequence[str]) -> Float[np.ndarray, "frames levels atoms 3"]:
        """Each level's forces, NaN in frames that lack them. Only a lone level's may be called `forces`."""
        forces = np.full((len(self.data), len(levels), *self.data.positions.shape[1:]), np.nan)
        for column, level in enumerate(levels):
            stem = re.sub("energy", "", level, flags=re.I)
            names = [f"{stem}forces", f"forces{stem}", *["forces"] * (len(levels) == 1)]
            for row, vectors in enumerate(self.vectors):
                if pair := next(filter(None, (_look_up(vectors, name) for name in names)), None):
                    forces[row, column] = np.pad(pair[1], [(0, forces.shape[2] - len(pair[1])), (0, 0)])
        if np.isnan(forces).all():
            raise MfjaxError(
                f"No frame has forces. Name their columns LEVEL_forces, as in {levels[-1]}_forces."
            )
        return forces


def read_frames(path: Path) -> Frames:
    """Every frame of an xyz or extxyz file, with the `id`, `charge` and `multiplicity` keys honoured."""
    numbers, positions, keys, comments, charges, spins, vectors = [], [], [], [], [], [], []
    for row, (line_number, lines) in enumerate(_split_frames(path)):
        # The values stay text, since ASE would turn the id 007 into the number 7.
        pairs = {key.strip('"'): value.rstrip(",;").strip("\"'") for key, value in _PAIR.findall(lines[1])}
        try:
            body = _FORTRAN_EXPONENT.sub("e", "".join(lines[2:]))
            if not _look_up(pairs, "properties"):
                body = _ATOMIC_NUMBER.sub(lambda number: chemical_symbols[int(number[1])], body)
            atoms = next(
                read_xyz(io.StringIO("".join([*lines[:2], body])), 0, properties_parser=_geometry_keys)
            )
            _check_isolated(atoms)
            charge, spin = _charge_and_spin(atoms, pairs)
        except (ValueError, KeyError, IndexError, XYZError) as error:
            cause = f"{error} is no element" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise MfjaxError(
                f"Frame {row}, from line {line_number}: {cause}. Mend or remove that frame."
            ) from error
        numbers.append(atoms.numbers)
        positions.append(atoms.positions)
        keys.append(pairs)
        comments.append(lines[1].strip())
        charges.append(charge)
        spins.append(spin)
        arrays = atoms.arrays | (atoms.calc.results if atoms.calc else {})
        vectors.append({k: v for k, v in arrays.items() if "forces" in k.lower() and np.shape(v)[1:] == (3,)})
    found = [_look_up(pairs, "id") for pairs in keys]
    ids = [pair[1] if pair else str(row) for row, pair in enumerate(found)]
    data = Dataset.from_frames(numbers, positions, ids=ids, charges=charges, spins=spins)
    return Frames(data, keys, comments, vectors)


def _split_frames(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each frame's first line number and its lines. ASE alone would stop silently at a blank line."""
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        lines = enumerate(stream, start=1)
        for number, line in lines:
            if not line.strip():
                continue
            if not line.strip().isdecimal() or int(line) == 0:
                raise MfjaxError(
                    f"Line {number} should hold a frame's atom count, not {line.strip()[:40]!r}. "
                    "Check that this is an xyz file in UTF-8, and that the count before it is right."
                )
            body = [text for _, text in islice(lines, int(line) + 1)]
            if len(body) <= int(line):
                raise MfjaxError(f"The frame from line {number} is cut short. Complete or remove it.")
            yield number, [line, *body]


def _geometry_keys(comment: str) -> dict[str, Any]:
    """What ASE needs of a comment line. Free text there must not trip its parser."""
    spelling = {"properties": "Properties", "lattice": "Lattice", "pbc": "pbc"}
    pairs = [
        f"{spelling[key.lower()]}={value}" for key, value in _PAIR.findall(comment) if key.lower() in spelling
    ]
    parsed = key_val_str_to_dict(" ".join(pairs))
    # ASE would put every atom at the origin, or make it a dummy.
    columns = str(parsed.get("Properties", "species:pos")).split(":")
    if not ({"pos", "positions"} & set(columns) and {"species", "symbols", "Z", "numbers"} & set(columns)):
        raise ValueError("its Properties must name the columns species and pos")
    return parsed


def _look_up(pairs: dict[str, Any], name: str) -> tuple[str, Any] | None:
    index = find_name(name, list(pairs))
    return None if index is None else list(pairs.items())[index]


def _check_isolated(atoms: Atoms) -> None:
    if not atoms.pbc.any() or atoms.cell.rank == 0:
        return
    heights = 1 / np.linalg.norm(np.linalg.inv(atoms.cell.complete()), axis=0)
    if np.linalg.norm(np.ptp(atoms.positions, axis=0)) + _VACUUM < heights[atoms.pbc].min():
        return
    if np.any(neighbor_list("S", atoms, _VACUUM)):
        raise ValueError(
            'it touches its periodic images, and mfjax is for molecules (if it is one, set pbc="F F F")'
        )


def _charge_and_spin(atoms: Atoms, pairs: dict[str, str]) -> tuple[int, int]:
    def whole(*names: str) -> int | None:
        pair = next(filter(None, (_look_up(pairs, name) for name in names)), None)
        if pair and not float(pair[1]).is_integer():
            raise ValueError(f"{pair[0]}={pair[1]} is not a whole number")
        return int(float(pair[1])) if pair else None

    charge = whole("charge", "total_charge", "net_charge")
    multiplicity, spin = whole("multiplicity", "spin_multiplicity", "mult"), whole("spin", "total_spin")
    if charge is None:
        charge = round(float(atoms.get_initial_charges().sum()))
    parity = int(atoms.numbers.sum() - charge) % 2
    if multiplicity is not None:
        if multiplicity < 1 or multiplicity % 2 == parity:
            raise ValueError(f"its electrons, at charge {charge}, cannot have multiplicity {multiplicity}")
        return charge, multiplicity - 1
    if spin is None:
        return charge, parity
    # Programs disagree on whether spin= is 2S or 2S + 1. The electron count allows only one of them.
    return charge, spin if spin % 2 == parity else abs(spin - 1)
