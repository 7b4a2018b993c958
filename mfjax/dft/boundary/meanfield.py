"""PySCF molecules and mean-field objects for a frame and a level of theory."""

from typing import Any

import numpy as np
from jaxtyping import Float
from pyscf import dft, gto, scf
from pyscf.data.elements import ELEMENTS

from mfjax.data import Dataset, Level
from mfjax.data.units import unit_factor
from mfjax.dft.boundary.cores import core_fault, has_element
from mfjax.errors import MfjaxError


def molecule(data: Dataset, row: int, basis: str) -> gto.Mole:
    """One closed-shell frame as a silent PySCF molecule."""
    numbers, positions = data.frame(row)
    charge = int(data.charges[row])
    if data.spins[row] or (numbers.sum() - charge) % 2:
        raise MfjaxError(
            f"Frame {data.ids[row]} is open-shell, and only closed shells are supported. "
            "Remove it or, if it is an ion, give its charge: by a charge= key in its file, "
            "or by charges= to Dataset.from_frames."
        )
    for number in dict.fromkeys(numbers.tolist()):
        if not has_element(basis, number):
            raise MfjaxError(
                f"Frame {data.ids[row]}: PySCF has no basis {basis!r} for {ELEMENTS[number]}. "
                "Choose another basis."
            )
    atoms = list(zip(numbers.tolist(), positions.tolist(), strict=True))
    mol = gto.M(atom=atoms, basis=basis, charge=charge, unit="angstrom", verbose=0)
    if fault := core_fault(mol):
        raise MfjaxError(f"Frame {data.ids[row]}: {fault}")
    return mol


def mean_field(mol: gto.Mole, level: Level) -> Any:
    """The RKS or RHF object that defines `level`, not yet run. Correlated methods get their RHF reference."""
    if level.grid_level is None:
        solver: Any = scf.RHF(mol)
    else:
        solver = dft.RKS(mol, xc=level.method)
        solver.grids.level = level.grid_level
    solver.chkfile = None
    return solver if level.auxbasis is None else solver.density_fit(auxbasis=level.auxbasis)


def with_orbitals(mol: gto.Mole, level: Level, fock: Float[np.ndarray, "orbitals orbitals"]) -> Any:
    """The object of `mean_field`, holding the orbitals of a converged Fock matrix."""
    solver = mean_field(mol, level)
    x = scf.addons.canonical_orth_(solver.get_ovlp())
    solver.mo_energy, vectors = np.linalg.eigh(x.T @ fock @ x)
    solver.mo_coeff = x @ vectors
    solver.mo_occ = solver.get_occ()
    return solver


def dipoles(mol: gto.Mole, density: Float[np.ndarray, "orbitals orbitals"]) -> Float[np.ndarray, "2 3"]:
    """The nuclei's and the electrons', in debye. Each is charged, so the origin is the centre of mass."""
    positions = mol.atom_coords()
    centre = np.average(positions, axis=0, weights=mol.atom_mass_list(isotope_avg=True))
    with mol.with_common_origin(centre):
        electrons = np.einsum("xij,ij->x", mol.intor_symmetric("int1e_r"), density)
    return unit_factor("e*bohr", "debye") * np.array([mol.atom_charges() @ (positions - centre), -electrons])
