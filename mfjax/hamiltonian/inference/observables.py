"""What a predicted Hamiltonian says about its molecule: orbitals, density, energy and dipole."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from pyscf import gto

from mfjax.dft.boundary.meanfield import dipoles, molecule
from mfjax.dft.eigenproblem.spectrum import Spectrum
from mfjax.hamiltonian.inputs.builds import host_residual, pyscf_build
from mfjax.hamiltonian.inputs.checks import frame_of
from mfjax.hamiltonian.network import Network


@dataclass(frozen=True, eq=False, repr=False)
class Observables:
    """A molecule as its predicted Fock matrix H describes it. Energies are in hartree.

    `energy` is the total energy of `density`, whose error is second order in that of H; the others' is first
    order. `orbitals` has a column for each of the ascending `orbital_energies`, and the first `n_occupied`
    are doubly occupied. `lumo` and `gap` are NaN if the basis leaves no orbital empty. `dipole` is in debye,
    about the centre of mass. `residual` is the mean of |H - F(D(H))|, which rises with the true error.
    """

    energy: float
    homo: float
    lumo: float
    gap: float
    dipole: Float[np.ndarray, " 3"]
    residual: float
    orbital_energies: Float[np.ndarray, " solutions"]
    orbitals: Float[np.ndarray, "orbitals solutions"]
    n_occupied: int
    density: Float[np.ndarray, "orbitals orbitals"]
    fock: Float[np.ndarray, "orbitals orbitals"]

    def __repr__(self) -> str:
        lines = [
            f"Predicted with {self.n_occupied} of {len(self.orbital_energies)} orbitals occupied",
            *(f"  {name:9}{getattr(self, name):14.6f} Eh" for name in ("energy", "homo", "lumo", "gap")),
            f"  {'dipole':9}{np.linalg.norm(self.dipole):14.4f} debye",
            f"  {'residual':9}{1e6 * self.residual:14.1f} µEh",
        ]
        return "\n".join(lines)


def observables(net: Network, mol: gto.Mole) -> Observables:
    """The energy, orbitals, density and dipole of a PySCF molecule at the network's level, with no SCF.

    It costs two of PySCF's Fock builds: the network's baseline, and one for the energy and the residual.
    """
    h = net.predict(mol)
    plain = molecule(frame_of(mol), 0, net.level.basis)
    spectrum = spectrum_of(plain, h)
    residual, energy = host_residual(h, spectrum, pyscf_build(plain, net.level))
    return Observables(
        energy=energy,
        homo=spectrum.homo,
        lumo=spectrum.lumo,
        gap=spectrum.gap,
        dipole=dipoles(plain, spectrum.density).sum(axis=0),
        residual=float(np.abs(residual).mean()),
        orbital_energies=spectrum.energies,
        orbitals=spectrum.orbitals,
        n_occupied=spectrum.n_occupied,
        density=spectrum.density,
        fock=h,
    )


def spectrum_of(mol: gto.Mole, h: Float[np.ndarray, "orbitals orbitals"]) -> Spectrum:
    return Spectrum.solve(h, mol.intor_symmetric("int1e_ovlp"), int(mol.nelectron) // 2)
