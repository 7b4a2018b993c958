"""PySCF's MINAO starting density, without reading the ANO basis again for every geometry."""

from functools import cache

import numpy as np
from pyscf import gto
from pyscf.scf import atom_hf

from mfjax.errors import MfjaxError

_SINGULAR = 1e-11  # combinations of basis functions with so small a norm are rounding noise
_HEAVIEST = 96  # the last element of the ANO basis


@cache
def _free_atom(number: int) -> tuple[list, np.ndarray]:
    """The occupied ANO shells of an element, and the electrons in each of their orbitals."""
    if number > _HEAVIEST:
        raise MfjaxError(
            f"Element {number} has no MINAO density. Only elements up to {_HEAVIEST} are supported."
        )
    symbol = gto.ELEMENTS[number]
    shells, occupations = [], []
    for ell, *primitives in gto.basis.load("ano", symbol)[:4]:
        full, fraction = atom_hf.frac_occ(symbol, ell)
        filling = [2.0] * full + ([fraction] if fraction else [])
        if filling:
            shells.append([ell, *(row[: 1 + len(filling)] for row in primitives)])
            occupations.append(np.repeat(filling, 2 * ell + 1))
    return shells, np.concatenate(occupations)


def minao_density(mol: gto.Mole) -> np.ndarray:
    """Free atoms' densities projected on the basis of `mol`: PySCF's `init_guess_by_minao`."""
    if mol.has_ecp():
        raise MfjaxError("Core potentials (ECP) are not supported. Choose an all-electron basis.")
    atoms = [
        (int(z), position) for z, position in zip(mol.atom_charges(), mol.atom_coords(), strict=True) if z
    ]
    basis = {gto.ELEMENTS[z]: _free_atom(z)[0] for z, _ in atoms}
    free = gto.M(atom=atoms, basis=basis, unit="bohr", spin=None, verbose=0)
    overlap, cross = mol.intor_symmetric("int1e_ovlp"), gto.intor_cross("int1e_ovlp", mol, free)
    orbitals = np.linalg.pinv(overlap, rtol=_SINGULAR, hermitian=True) @ cross
    return (orbitals * np.concatenate([_free_atom(z)[1] for z, _ in atoms])) @ orbitals.T
