"""A molecule as an array of numbers, from which the host builds it again at other positions.

Each number stands for one kind of atom with its basis sets. So molecules of one shape share a compilation.
"""

import hashlib
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from pyscf import gto

from mfjax.dft.boundary import private
from mfjax.errors import MfjaxError


class Molecules(NamedTuple):
    mol: gto.Mole
    auxiliary: gto.Mole | None


class _Kind(NamedTuple):
    label: str
    basis: list | None
    potential: list | None
    auxiliary: list | None


_KINDS: dict[int, _Kind] = {}


def encode(molecules: Molecules, n_atoms: int) -> Int[np.ndarray, " atoms_and_charge"]:
    """Each atom's kind, zeros up to `n_atoms`, and the total charge."""
    mol, auxiliary = molecules
    labels, numbers = [mol.atom_symbol(atom) for atom in range(mol.natm)], {}
    for label in set(labels):
        kind = _Kind(label, *private.shells(mol, label), auxiliary and private.shells(auxiliary, label)[0])
        digest = hashlib.sha256(repr(kind).encode()).digest()
        numbers[label] = 1 + int.from_bytes(digest[:4]) // 4
        _KINDS[numbers[label]] = kind
    charge = mol.atom_charges().sum() - mol.nelectron
    return np.array([*map(numbers.get, labels), *[0] * (n_atoms - mol.natm), charge], np.int32)


def decode(atoms: Int[np.ndarray, " atoms_and_charge"], positions: Float[np.ndarray, "atoms 3"]) -> Molecules:
    """With `positions` in bohr."""
    mol, auxiliary = _template(tuple(atoms.tolist()))
    place = positions[: mol.natm].astype(float)
    return Molecules(*(own and own.set_geom_(place, inplace=False) for own in (mol, auxiliary)))  # pyright: ignore


@lru_cache(maxsize=64)
def _template(atoms: tuple[int, ...]) -> Molecules:
    if not all(number in _KINDS for number in atoms[:-1] if number):
        raise MfjaxError("This system was built in another process, and cannot move here. Build it again.")
    kinds = [_KINDS[number] for number in atoms[:-1] if number]

    def built(part: str) -> gto.Mole:
        return gto.M(
            atom=[(kind.label, (0, 0, place)) for place, kind in enumerate(kinds)],
            basis={kind.label: shells for kind in kinds if (shells := getattr(kind, part))},
            ecp={kind.label: kind.potential for kind in kinds if kind.potential},
            charge=atoms[-1],
            spin=None,
            unit="bohr",
            verbose=0,
        )

    return Molecules(built("basis"), built("auxiliary") if any(kind.auxiliary for kind in kinds) else None)
