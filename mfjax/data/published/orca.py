"""From ORCA's def2-SVP orbitals to PySCF's, checked against the overlap with no integral computed."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mfjax.data.published.sqlite import SHELLS

Matrix = Float[np.ndarray, "size size"]
# PySCF's function k of a shell is ORCA's function _FROM_ORCA[l][k].
_FROM_ORCA = ([0], [1, 2, 0], [4, 2, 0, 1, 3])
# The elements and shells that PySCF contracts with negative coefficients. Another copy of the basis may not.
_NEGATIVE = {(7, 0), (7, 3), (8, 0), (9, 0), (9, 3)}
_TOLERANCE = 1e-4  # ORCA prints six decimals


class _Orbitals(NamedTuple):
    """An entry for each of PySCF's functions.

    `outermost` is the same component of the atom's last shell of that degree, a single positive Gaussian.
    """

    in_orca: np.ndarray
    outermost: np.ndarray
    signs: np.ndarray
    atoms: np.ndarray
    degrees: np.ndarray


@lru_cache(maxsize=16)
def _orbitals(numbers: tuple[int, ...]) -> _Orbitals:
    entries = []
    for atom, number in enumerate(numbers):
        for shell, degree in enumerate(SHELLS[number]):
            start, sign = len(entries), -1 if (number, shell) in _NEGATIVE else 1
            last = start + (2 * degree + 1) * SHELLS[number][shell + 1 :].count(degree)
            entries += [
                (start + place, last + k, sign, atom, degree) for k, place in enumerate(_FROM_ORCA[degree])
            ]
    return _Orbitals(*np.transpose(entries))


def to_pyscf(
    hamiltonian: Matrix, overlap: Matrix, numbers: Int[np.ndarray, " atoms"]
) -> tuple[Matrix, Matrix]:
    """Both matrices in PySCF's order and signs. A shell's overlap with the outermost one shows its sign."""
    orbitals = _orbitals(tuple(numbers.tolist()))
    order = orbitals.in_orca
    signs = np.where(overlap[order, order[orbitals.outermost]] < 0, -orbitals.signs, orbitals.signs)
    places, factors = np.ix_(order, order), np.outer(signs, signs)
    return factors * hamiltonian[places], factors * overlap[places]


def fits_geometry(
    overlap: Matrix, numbers: Int[np.ndarray, " atoms"], positions: Float[np.ndarray, "atoms 3"]
) -> bool:
    """Whether the p and d shells of an overlap have PySCF's places, components and signs.

    A shell overlaps another atom's outermost s function in proportion to the real spherical harmonics of
    the direction to that atom.
    """
    _, outermost, signs, atoms, degrees = _orbitals(tuple(numbers.tolist()))
    probes = np.unique(outermost[degrees == 0])
    for degree in (1, 2):
        for shell in np.flatnonzero(degrees == degree).reshape(-1, 2 * degree + 1):
            x, y, z = (positions - positions[atoms[shell[0]]]).T
            d = [x * y, y * z, (2 * z * z - x * x - y * y) / 12**0.5, x * z, (x * x - y * y) / 2]
            wanted = signs[shell[0]] * np.array([x, y, z] if degree == 1 else d)
            found = overlap[np.ix_(shell, probes)]
            ours, theirs = (np.linalg.norm(vectors, axis=0) for vectors in (wanted, found))
            if not (np.abs(found * ours - wanted * theirs) <= _TOLERANCE * ours).all():
                return False
    return True
