"""PySCF's first and second derivative integrals, in pieces that are small beside the integrals themselves.

Moving all centres of an integral together changes nothing. So only the orbitals i and j are differentiated,
and their motion is taken relative to that of the last centre, which is one atom in each piece.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from pyscf import gto, lib

from mfjax.dft.boundary.atoms import Molecules
from mfjax.dft.boundary.guess import free_atoms
from mfjax.dft.boundary.private import core_atoms, repeated
from mfjax.dft.repulsion import pair_index

_LARGEST = 2**24  # elements of a piece
_NEGLIGIBLE = 1e-13  # a product of two primitives that is smaller everywhere is skipped


class Piece(NamedTuple):
    """The derivatives of `rows` of an array, in the atoms of the indices that `movers` names, i, j or p.

    All of p lies on `atom`. With `relative`, the movers' motion counts from that atom's.
    """

    rows: slice | np.ndarray
    values: Float[np.ndarray, "directions p j i"]
    movers: str
    atom: int
    relative: bool = True


def two_centre(kind: str, molecules: Molecules, order: int) -> Iterator[Piece]:
    """Of a matrix [p, i], whose one j is a dummy."""
    mol, auxiliary = molecules
    ip = "ip" * order
    if kind == "metric":
        assert auxiliary is not None
        mol, values = auxiliary, auxiliary.intor(f"int2c2e_{ip}1")
    elif kind == "free atoms":
        free, electrons, owners = free_atoms(mol)
        values = gto.intor_cross(f"int1e_{ip}ovlp", mol, free) * np.sqrt(electrons)
        yield from _by_atom(values, owners, order)
        return
    else:
        values = mol.intor(f"int1e_{ip}{kind}")
    yield from _by_atom(values, orbital_atoms(mol), order)


def dipoles(mol: gto.Mole, order: int, stride: int) -> Iterator[Piece]:
    """Of ⟨i|r - R_p|p⟩, with the rows of y and z after `stride` and twice that."""
    owners, n = orbital_atoms(mol), mol.nao
    overlaps = mol.intor(f"int1e_{'ip' * order}ovlp")
    with mol.with_common_origin((0, 0, 0)):
        if order == 1:
            values = mol.intor("int1e_irp").reshape(3, 3, n, n).swapaxes(2, 3)
        else:
            values = mol.intor("int1e_ipipr", comp=27).reshape(9, 3, n, n).swapaxes(0, 1)
    for axis, centres in enumerate(mol.atom_coords()[owners].T):
        for piece in _by_atom(values[axis] - overlaps * centres, owners, order):
            yield piece._replace(rows=np.arange(n)[piece.rows] + axis * stride)


def attraction(mol: gto.Mole, order: int) -> Iterator[Piece]:
    """Of one row: the attraction of the nuclei, with their core potentials."""
    for atom in range(mol.natm):
        for movers, name in {1: {"i": "iprinv"}, 2: {"ii": "ipiprinv", "ij": "iprinvip"}}[order].items():
            with mol.with_rinv_at_nucleus(atom):
                values = -mol.atom_charge(atom) * mol.intor(f"int1e_{name}")
                if mol.has_ecp() and atom in core_atoms(mol):
                    values += mol.intor(f"ECPscalar_{name}", comp=3**order)
            yield Piece(slice(1), (-1) ** order * values.swapaxes(1, 2)[:, None], movers, atom)


def three_centre(molecules: Molecules, order: int, omega: float) -> Iterator[Piece]:
    """Of (ij|p), for the auxiliary functions p."""
    mol, auxiliary = molecules
    assert auxiliary is not None
    both, first, offsets = gto.conc_mol(mol, auxiliary), mol.nbas, auxiliary.ao_loc_nr()
    both.set_range_coulomb(omega)
    shells = max(1, _LARGEST // (5 * 3**order * mol.nao**2))
    with both.with_integral_screen(_NEGLIGIBLE):
        for movers, name in {1: {"i": "ip1"}, 2: {"ii": "ipip1", "ij": "ipvip1"}}[order].items():
            integrals = repeated(both, f"int3c2e_{name}")
            for atom, (begin, end) in enumerate(auxiliary.aoslice_by_atom()[:, :2]):
                for start, stop in lib.prange(begin, end, shells):
                    values = integrals((0, first, 0, first, first + start, first + stop)).transpose(
                        0, 3, 2, 1
                    )
                    if order == 1:
                        np.negative(values, out=values)
                    yield Piece(slice(offsets[start], offsets[stop]), values, movers, atom)


def four_centre(mol: gto.Mole, order: int, omega: float) -> Iterator[Piece]:
    """Of a matrix over pairs which, added to its transpose, is (ij|pl)."""
    mol = mol.copy()
    mol.set_range_coulomb(omega)
    pairs, offsets, every = pair_index(mol.nao), mol.ao_loc_nr(), (0, mol.nbas)
    for movers, name in {1: {"i": "ip1"}, 2: {"ii": "ipip1", "ij": "ipvip1", "ip": "ip1ip2"}}[order].items():
        integrals = repeated(mol, f"int2e_{name}")
        for shell in range(mol.nbas):
            values = integrals((*every, *every, shell, shell + 1, *every)).transpose(3, 0, 4, 2, 1)
            for p, own in enumerate(values, offsets[shell]):
                # The pair (p, l) comes again as (l, p). Only a derivative in p differs between the two.
                weights = (1 + (np.arange(mol.nao) == p)) * (-1) ** order / (1 if "p" in movers else 2)
                yield Piece(pairs[p], own * weights[:, None, None], movers, int(mol.bas_atom(shell)), False)


def orbital_atoms(mol: gto.Mole) -> np.ndarray:
    return np.repeat(np.arange(mol.natm), np.diff(mol.aoslice_by_atom()[:, 2:])[:, 0])


def _by_atom(values: Float[np.ndarray, "directions i p"], owners: np.ndarray, order: int) -> Iterator[Piece]:
    for atom in np.unique(owners).tolist():
        rows = np.flatnonzero(owners == atom)
        yield Piece(rows, (-1) ** order * values[:, :, rows].swapaxes(1, 2)[:, :, None], "i" * order, atom)
