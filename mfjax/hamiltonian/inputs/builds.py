"""The residual on the host, and the two Fock builds that it can take: JAX's and PySCF's."""

from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Float
from pyscf import gto

from mfjax import dft
from mfjax.data import Level
from mfjax.dft.eigenproblem.spectrum import Spectrum
from mfjax.dft.kohn_sham import energy_and_fock

Matrix = Float[np.ndarray, "size size"]
Build = Callable[[Matrix], tuple[float, Matrix]]  # from a density to its total energy and its Fock matrix
_energy_and_fock = jax.jit(energy_and_fock)


def host_residual(h: Matrix, spectrum: Spectrum, build: Build) -> tuple[Matrix, float]:
    """H - F(D(H)), where `spectrum` is that of `h`, and the total energy of D(H)."""
    energy, fock = build(spectrum.density)
    return h - fock, energy


def jax_build(system: dft.System) -> Build:
    """The Fock matrix is padded as the density is: like the system, or not at all."""

    def build(density: Matrix) -> tuple[float, Matrix]:
        size = len(density)
        energy, fock = _energy_and_fock(system, np.pad(density, (0, len(system.overlap) - size)))
        return float(energy), np.asarray(fock)[:size, :size]

    return build


def pyscf_build(mol: gto.Mole, level: Level) -> Build:
    """Slower, but nothing is compiled."""
    solver = dft.mean_field(mol, level)

    def build(density: Matrix) -> tuple[float, Matrix]:
        core, potential = solver.get_hcore(), solver.get_veff(mol, density)
        return float(solver.energy_tot(density, core, potential)), np.asarray(core + potential)

    return build
