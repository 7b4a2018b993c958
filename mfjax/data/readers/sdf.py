"""Frames from sdf files. ASE reads each record's atoms, and leaves its title, charges and data."""

import re
from collections.abc import Iterator
from dataclasses import replace
from io import StringIO, TextIOBase

import numpy as np
from ase import Atoms

from mfjax.data.readers.blocks import Block
from mfjax.data.readers.objects import read_objects
from mfjax.errors import MfjaxError, about


def read_sdf(stream: TextIOBase, name: str = "") -> Iterator[Block]:
    """A frame for each record. Without a `name` for the file, titles that all differ are the ids."""
    records = [text for text in re.split(r"(?m)^\$\$\$\$.*\n?", stream.read()) if text.strip()]
    titles = [text.partition("\n")[0].strip() for text in records]
    are_ids = not name and all(titles) and len(set(titles)) == len(titles)
    for row, (text, title) in enumerate(zip(records, titles, strict=True)):
        with about(f"Record {row + 1}"):
            try:
                atoms = _atoms(text)
            except (ValueError, IndexError, KeyError) as error:
                if isinstance(error, MfjaxError):
                    raise
                raise MfjaxError("It is cut short, or not in the V2000 layout. Save it again.") from error
        file = (name and (name if len(records) == 1 else f"{name}:{row}")) or (title if are_ids else "")
        for block in read_objects(atoms):
            yield replace(block, headers=[block.headers[0]._replace(comment=title, file=file)])


def _atoms(text: str) -> Atoms:
    from ase.io.sdf import read_sdf as read_record

    lines = text.splitlines()
    if "V3000" in lines[3] or "M  END" not in text:
        raise ValueError("not V2000")
    atoms = read_record(StringIO(text))
    if lines[1][20:22] == "2D":
        raise MfjaxError("It is a drawing in two dimensions. Save it with 3D coordinates.")
    charges, radicals = (
        [int(value) for line in lines if line.startswith(mark) for value in line.split()[4::2]]
        for mark in ("M  CHG", "M  RAD")
    )
    if not (charges or radicals):
        # The older way: a code beside each atom, from 1 for +3 to 7 for -3, where 4 is a radical.
        codes = [int(line[36:39].strip() or 0) for line in lines[4 : 4 + len(atoms)]]
        charges, radicals = [4 - code for code in codes if code], [2] * codes.count(4)
    valences = np.zeros(len(atoms))
    for bond in lines[4 + len(atoms) :][: int(lines[3][3:6])]:
        order = int(bond[6:9])
        valences[[int(bond[:3]) - 1, int(bond[3:6]) - 1]] += 1.5 if order == 4 else order
    unsaturated = (atoms.numbers == 6) & (valences > 0) & (valences < 4)
    if 1 not in atoms.numbers and unsaturated.sum() > len(charges) + len(radicals):
        raise MfjaxError("Its hydrogens are left out. Save it with explicit hydrogens.")
    atoms.info = {"charge": sum(charges)}
    if radicals:
        atoms.info["multiplicity"] = 1 + sum(code - 1 for code in radicals if code)
    atoms.info |= {key: value.strip() for key, value in re.findall(r"(?m)^>.*?<(.+?)>.*\n(.*)", text)}
    return atoms
