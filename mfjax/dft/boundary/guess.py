"""PySCF's MINAO starting density, without reading the ANO basis again for every geometry."""

from functools import cache

import numpy as np
from pyscf import gto
from pyscf.scf import atom_hf

from mfjax.errors import MfjaxError

_SINGULAR = 1e-11  # combinations of basis functions with so small a norm are rounding noise
_HEAVIEST = 96  # the last element of the ANO basis


@cache
def _free_atom(number: int, core_electrons: int) -> tuple[list, np.ndarray]:
    """The occupied ANO shells of an element outside its core potential, and the electrons in each orbital."""
    if number > _HEAVIEST:
        raise MfjaxError(
            f"Element {number} has no MINAO density. Only elements up to {_HEAVIEST} are supported."
        )
    symbol = gto.ELEMENTS[number]
    shells, occupations, cores = [], [], gto.ecp.core_configuration(core_electrons, atom_symbol=symbol)
    for ell, *primitives in gto.basis.load("ano", symbol)[:4]:
        full, fraction = atom_hf.frac_occ(symbol, ell)
        filling = ([2.0] * full + ([fraction] if fraction else []))[cores[ell] :]
        if filling:
            shells.append([ell, *([row[0], *row[1 + cores[ell] :][: len(filling)]] for row in primitives)])
            occupations.append(np.repeat(filling, 2 * ell + 1))
    return shells, np.concatenate(occupations)


def free_atoms(mol: gto.Mole) -> tuple[gto.Mole, np.ndarray, np.ndarray]:
    """The occupied orbitals of the free atoms, with the electrons and the atom of each."""
    atoms = np.flatnonzero(mol.atom_charges()).tolist()
    cores = [int(mol.atom_nelec_core(atom)) for atom in atoms]
    kinds = [(int(mol.atom_charge(atom)) + core, core) for atom, core in zip(atoms, cores, strict=True)]
    labels = [f"{gto.ELEMENTS[number]}{core}" for number, core in kinds]
    shells, electrons = zip(*(_free_atom(*kind) for kind in kinds), strict=True)
    free = gto.M(
        atom=list(zip(labels, mol.atom_coords()[atoms], strict=True)),
        basis=dict(zip(labels, shells, strict=True)),
        unit="bohr",
        spin=None,
        verbose=0,
    )
    return free, np.concatenate(electrons), np.repeat(atoms, list(map(len, electrons)))


def minao_factors(mol: gto.Mole) -> tuple[np.ndarray, np.ndarray]:
    """S⁻¹, and the overlaps X of the free atoms' orbitals times the root of their electrons."""
    free, electrons, _ = free_atoms(mol)
    inverse = np.linalg.pinv(mol.intor_symmetric("int1e_ovlp"), rtol=_SINGULAR, hermitian=True)
    return inverse, np.sqrt(electrons)[:, None] * gto.intor_cross("int1e_ovlp", free, mol)


def minao_density(mol: gto.Mole) -> np.ndarray:
    """Free atoms' densities projected on the basis of `mol`: PySCF's `init_guess_by_minao`.

    With a core potential it is made of the same atoms' valence orbitals, and differs from PySCF's.
    """
    inverse, cross = minao_factors(mol)
    orbitals = cross @ inverse
    return orbitals.T @ orbitals
