"""The self-consistent field: DIIS inside `jit`, differentiated at its solution."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from mfjax.dft.boundary.threads import serial_blas
from mfjax.dft.diis import Iterates, extrapolate, solve_near_identity
from mfjax.dft.eigenproblem.derivatives import differentiable_if
from mfjax.dft.eigenproblem.eigen import DROPPED_ENERGY, degeneracy, diagonalise, orthogonaliser
from mfjax.dft.eigenproblem.eigenbasis import Eigenbasis
from mfjax.dft.kohn_sham import energy_and_fock, filled, from_orbitals, matrix_of, occupied_of
from mfjax.dft.system import System
from mfjax.errors import MfjaxError


def _tolerances(system: System) -> tuple[float, float, float]:
    """The defaults for the energy and the orbital gradient, and that of the response."""
    if system.overlap.dtype == jnp.float32:
        return 1e-2, 1e-5 * system.shape.n_orbitals, 1e-3
    return (1e-5, 1e-5, 1e-5) if system.mixed_precision else (1e-10, 1e-7, 1e-9)


class Solution(eqx.Module):
    """What `scf` found. `fock` and `energy` are those of `density`, converged or not.

    `cycles` counts diagonalisations, as PySCF does, and `builds` Fock builds. `gap` is the HOMO-LUMO gap.
    In its derivatives, a degenerate HOMO or LUMO moves as the mean of its set.
    """

    energy: Float[Array, ""]
    fock: Float[Array, "n n"]
    density: Float[Array, "n n"]
    gap: Float[Array, ""]
    cycles: Int[Array, ""]
    builds: Int[Array, ""]
    converged: Bool[Array, ""]

    def __repr__(self) -> str:
        names = ("energy", "gap", "cycles", "builds", "converged")
        return f"Solution({', '.join(f'{name}={getattr(self, name)}' for name in names)})"


class _Cycle(NamedTuple):
    history: Iterates
    trial: Array
    energy: Array
    fock: Array
    density: Array
    converged: Array


def _iterate(system: System, start: Array, start_energy: Array, limits: tuple[Array, Array, Array]) -> _Cycle:
    energy_tolerance, gradient_tolerance, max_cycles = limits
    x = orthogonaliser(system.overlap)

    def cycle(last: _Cycle) -> _Cycle:
        occupied = filled(system, diagonalise(last.trial, x)[1])
        energy, fock = from_orbitals(system, occupied)
        product = 2 * (x.T @ (fock @ occupied)) @ (x.T @ (system.overlap @ occupied)).T
        error = product - product.T  # FDS - SDF in an orthonormal basis: 2 F_vo and minus its transpose
        converged = jnp.linalg.norm(error) / 2**0.5 < gradient_tolerance
        converged &= jnp.abs(energy - last.energy) <= energy_tolerance
        return _Cycle(
            *extrapolate(last.history, fock, error), energy, fock, 2 * occupied @ occupied.T, converged
        )

    def unfinished(last: _Cycle) -> Array:
        hopeful = (last.history.filled < max_cycles) & jnp.isfinite(last.trial).all()
        return (last.history.filled == 0) | (~last.converged & hopeful)

    first = _Cycle(Iterates.empty(start), start, start_energy, start, jnp.zeros_like(start), jnp.array(False))
    return lax.while_loop(unfinished, cycle, first)


@eqx.filter_custom_jvp
def _solve(system: System, start: tuple) -> tuple[Array, Array, Array, Array, Array]:
    last = _iterate(system, *start)
    return last.energy, last.fock, last.density, last.history.filled, last.converged


@_solve.def_jvp
def _solve_jvp(primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    # At the solution F = G(F, system), where G builds the Fock matrix of F's occupied orbitals.
    # So (1 - ∂G/∂F) dF = ∂G/∂system dsystem, whatever path led there.
    system, system_dot = primals[0], tangents[0]
    solution = _solve(*primals)
    fock = solution[1]
    moving = jax.tree.map(lambda dot: dot is not None, system_dot, is_leaf=lambda dot: dot is None)
    varied, fixed = eqx.partition(system, moving)

    def rebuilt(varied: Any, h: Array) -> tuple[Array, Array]:
        whole = eqx.combine(varied, fixed)
        return from_orbitals(whole, occupied_of(whole, h))

    def density(varied: Any, h: Array) -> Array:
        occupied = occupied_of(eqx.combine(varied, fixed), h)
        return 2 * occupied @ occupied.T

    # The energy is stationary in the orbitals, so its derivative needs no response.
    energy_dot, driving = jax.jvp(lambda varied: rebuilt(varied, fock), (varied,), (system_dot,))[1]
    response: Callable = jax.linearize(lambda h: rebuilt(varied, h)[1], fock)[1]
    solve = partial(solve_near_identity, tolerance=_tolerances(system)[2])
    fock_dot = lax.custom_linear_solve(lambda dot: dot - response(dot), driving, solve, solve)
    density_dot = jax.jvp(density, (varied, fock), (system_dot, fock_dot))[1]
    return solution, (energy_dot, fock_dot, density_dot, None, None)


def _gap(system: System, fock: Array, density: Array) -> Array:
    """The lowest empty level less the highest filled one: negative if the filling is out of order."""
    basis = Eigenbasis.of(fock, system.overlap)
    covariant = system.overlap @ basis.vectors
    full = ((density @ covariant) * covariant).sum(axis=0) > 1
    lumo = basis.level(jnp.where(full, DROPPED_ENERGY, basis.energies).min())
    return lumo - basis.level(jnp.where(full, basis.energies, -DROPPED_ENERGY).max())


@jax.jit
def _scf(system: System, hamiltonian: ArrayLike | None, density: ArrayLike | None, limits: tuple) -> Solution:
    given = matrix_of(system, next(x for x in (hamiltonian, density, system.guess) if x is not None))
    if hamiltonian is None:
        start_energy, start = energy_and_fock(*lax.stop_gradient((system, given)))
    else:
        start_energy, start = jnp.array(jnp.inf, float), lax.stop_gradient(given)
    energy, fock, final, cycles, stationary = _solve(system, (start, start_energy, limits))
    gap = _gap(system, fock, final)
    converged = stationary & (gap > degeneracy(gap.dtype))
    # Short of a solution the response equations do not hold, and the results depend on the start too.
    memory = jnp.where(converged | ~jnp.isfinite(given), 0, given - lax.stop_gradient(given)).sum()
    energy, fock, final, gap = (differentiable_if(converged, x + memory) for x in (energy, fock, final, gap))
    return Solution(energy, fock, final, gap, cycles, cycles + (hamiltonian is None), converged)


def scf(
    system: System,
    hamiltonian: ArrayLike | None = None,
    *,
    density: ArrayLike | None = None,
    energy_tolerance: ArrayLike | None = None,
    gradient_tolerance: ArrayLike | None = None,
    max_cycles: ArrayLike = 100,
) -> Solution:
    """Iterate to self-consistency from a Hamiltonian, a density or, by default, the MINAO density.

    The tolerances are PySCF's `conv_tol` and `conv_tol_grad`: by default 1e-10 and 1e-7 Eh, and 1e-5 for
    both in mixed precision. Always read `converged`, which also demands a positive gap. Derivatives with
    respect to the system are those of the solution, in either mode and to any order, and NaN without one.
    """
    if hamiltonian is not None and density is not None:
        raise MfjaxError("An SCF has one starting point. Give a Hamiltonian or a density, not both.")
    defaults = _tolerances(system)
    limits = (
        jnp.asarray(defaults[0] if energy_tolerance is None else energy_tolerance, float),
        jnp.asarray(defaults[1] if gradient_tolerance is None else gradient_tolerance, float),
        jnp.asarray(max_cycles, int),
    )
    with serial_blas():
        return jax.block_until_ready(_scf(system, hamiltonian, density, limits))
