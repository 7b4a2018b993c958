"""PySCF molecules and mean-field objects for a frame and a level of theory."""

from typing import Any

import numpy as np
from jaxtyping import Float
from pyscf import dft, gto, scf
from pyscf.data.elements import ELEMENTS

from mfjax.data import Dataset, Level
from mfjax.data.units import unit_factor
from mfjax.dft.boundary.cores import core_fault, has_element, potential_for
from mfjax.dft.eigenproblem.eigen import LINEAR_DEPENDENCE
from mfjax.dft.functionals.dispersion import pyscf_spelling
from mfjax.errors import MfjaxError


def molecule(data: Dataset, row: int, basis: str) -> gto.Mole:
    """One frame as a silent PySCF molecule, with the core potentials that `basis` was made for."""
    numbers, positions = data.frame(row)
    charge, spin = int(data.charges[row]), int(data.spins[row])
    if (numbers.sum() - charge - spin) % 2:
        raise MfjaxError(
            f"Frame {data.ids[row]} cannot have {spin} unpaired electrons at charge {charge}. Correct one."
        )
    for number in dict.fromkeys(numbers.tolist()):
        if not has_element(basis, number):
            raise MfjaxError(
                f"Frame {data.ids[row]}: PySCF has no basis {basis!r} for {ELEMENTS[number]}. "
                "Choose another basis."
            )
    atoms = list(zip(numbers.tolist(), positions.tolist(), strict=True))
    ecp = {ELEMENTS[z]: name for z in set(numbers.tolist()) if (name := potential_for(basis, z))}
    mol = gto.M(atom=atoms, basis=basis, ecp=ecp, charge=charge, spin=spin, unit="angstrom", verbose=0)
    if fault := core_fault(mol):
        raise MfjaxError(f"Frame {data.ids[row]}: {fault}")
    return mol


def mean_field(mol: gto.Mole, level: Level) -> Any:
    """The PySCF object that defines `level`, not yet run: unrestricted for an open shell.

    Correlated methods get their Hartree-Fock reference.
    """
    if level.grid_level is None:
        solver: Any = scf.uhf.UHF(mol) if mol.spin else scf.RHF(mol)
    else:
        xc, disp = pyscf_spelling(level.method)
        solver = (dft.UKS if mol.spin else dft.RKS)(mol, xc=xc).set(disp=disp)
        solver.grids.level = level.grid_level
    solver.chkfile = None
    return solver if level.auxbasis is None else solver.density_fit(auxbasis=level.auxbasis)


def fill_orbitals(solver: Any, fock: Float[np.ndarray, "*spin orbitals orbitals"]) -> Any:
    """`solver`, now holding the orbitals of a Fock matrix, filled from the bottom."""
    x = scf.addons.canonical_orth_(solver.get_ovlp(), thr=LINEAR_DEPENDENCE)
    solver.mo_energy, vectors = np.linalg.eigh(x.T @ fock @ x)
    solver.mo_coeff = x @ vectors
    counts = np.array(solver.nelec if fock.ndim == 3 else solver.mol.nelectron // 2)
    solver.mo_occ = (np.arange(x.shape[1]) < counts[..., None]) * (2.0 / counts.size)
    return solver


def dipoles(mol: gto.Mole, density: Float[np.ndarray, "orbitals orbitals"]) -> Float[np.ndarray, "2 3"]:
    """The nuclei's and the electrons', in debye. Each is charged, so the origin is the centre of mass.

    The electrons of a core potential count as electrons, at their nucleus.
    """
    positions = mol.atom_coords()
    centre = np.average(positions, axis=0, weights=mol.atom_mass_list(isotope_avg=True))
    with mol.with_common_origin(centre):
        electrons = np.einsum("xij,ij->x", mol.intor_symmetric("int1e_r"), density)
    cores = np.array([mol.atom_nelec_core(atom) for atom in range(mol.natm)]) @ (positions - centre)
    nuclei = mol.atom_charges() @ (positions - centre)
    return unit_factor("e*bohr", "debye") * np.array([nuclei + cores, -electrons - cores])
