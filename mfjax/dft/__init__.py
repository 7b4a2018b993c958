"""Kohn-Sham density-functional theory in JAX."""

from mfjax.dft.boundary.guess import minao_density
from mfjax.dft.boundary.meanfield import mean_field, molecule
from mfjax.dft.boundary.threads import prefetch
from mfjax.dft.eigenproblem.eigen import eigh
from mfjax.dft.eigenproblem.matrix_functions import matrix_function
from mfjax.dft.eigenproblem.occupied import density_matrix
from mfjax.dft.functionals.functional import Functional
from mfjax.dft.gradients import forces
from mfjax.dft.inner_loop import coulomb_loop
from mfjax.dft.kohn_sham import energy, fock, fock_from_hamiltonian, fock_from_orbitals
from mfjax.dft.properties import dipole, in_field, populations
from mfjax.dft.self_consistent import Solution, scf
from mfjax.dft.shapes import Shape, few_shapes
from mfjax.dft.system import System
from mfjax.runtime.blas import serial_blas

__all__ = [
    "Functional",
    "Shape",
    "Solution",
    "System",
    "coulomb_loop",
    "density_matrix",
    "dipole",
    "eigh",
    "energy",
    "few_shapes",
    "fock",
    "fock_from_hamiltonian",
    "fock_from_orbitals",
    "forces",
    "in_field",
    "matrix_function",
    "mean_field",
    "minao_density",
    "molecule",
    "populations",
    "prefetch",
    "scf",
    "serial_blas",
]
