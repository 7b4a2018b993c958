"""The self-consistent field: DIIS inside `jit`, differentiated at its solution."""

from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from mfjax.dft.cycles import Limits, iterate
from mfjax.dft.diis import solve_near_identity
from mfjax.dft.eigenproblem.derivatives import differentiable_if
from mfjax.dft.eigenproblem.eigen import DROPPED_ENERGY, degeneracy
from mfjax.dft.eigenproblem.eigenbasis import Eigenbasis
from mfjax.dft.kohn_sham import energy_and_fock, from_orbitals, lagrangian, matrix_of, occupied_of
from mfjax.dft.repulsion import Fitted
from mfjax.dft.spin import Matrices, density_of, each_spin, occupancy
from mfjax.dft.starts import Predictor, safe_start
from mfjax.dft.system import System, whole
from mfjax.errors import MfjaxError
from mfjax.runtime.blas import serial_blas
from mfjax.runtime.precision import require_precision
from mfjax.runtime.primitives import by_rule_only

_PREDICTION_GRADIENT = 1e-4  # of a network's loop: far below the error of any network


def _tolerances(system: System) -> tuple[float, float, float]:
    """The defaults for the energy and the orbital gradient, and that of the response."""
    if system.overlap.dtype == jnp.float32:
        return 1e-2, 1e-5 * system.shape.n_orbitals, 1e-3
    return (1e-5, 1e-5, 1e-5) if system.mixed_precision else (1e-10, 1e-7, 1e-9)


class Solution(eqx.Module):
    """What `scf` found. `fock` and `energy` are those of `density`, converged or not.

    `cycles` counts the whole Fock builds after the start, and `builds` includes that of a starting density.
    `inner_steps` counts the inner loop's cheap builds, and `spin_squared` is ⟨S²⟩. `gap` is the HOMO-LUMO
    gap, or the smaller of each spin's own. In its derivatives, a degenerate level moves as its set's mean.
    """

    energy: Float[Array, ""]
    fock: Matrices
    density: Matrices
    gap: Float[Array, ""]
    cycles: Int[Array, ""]
    builds: Int[Array, ""]
    converged: Bool[Array, ""]
    inner_steps: Int[Array, ""]
    spin_squared: Float[Array, ""]

    def __repr__(self) -> str:
        names = ("energy", "gap", "cycles", "builds", "inner_steps", "converged")
        return f"Solution({', '.join(f'{name}={getattr(self, name)}' for name in names)})"


@eqx.filter_custom_jvp
def _solve(system: System, start: tuple, limits: Limits, inner_loop: bool) -> tuple[Array, ...]:
    last = iterate(system, start[0], start[1], limits, inner_loop)
    steps = last.loop.fields.filled if last.loop else jnp.array(0)
    results = (by_rule_only(x) for x in (last.energy, last.fock, last.density))
    return *results, last.converged, last.cycles, last.builds, steps


@_solve.def_jvp
def _solve_jvp(primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    # At the solution F = G(F, system), where G builds the Fock matrix of F's occupied orbitals.
    # So (1 - ∂G/∂F) dF = ∂G/∂system dsystem, whatever path led there.
    system, system_dot = primals[0], tangents[0]
    solution = _solve(*primals)
    fock = solution[1]
    moving = jax.tree.map(lambda dot: dot is not None, system_dot, is_leaf=lambda dot: dot is None)
    varied, fixed = eqx.partition(system, moving)

    def rebuilt(varied: Any, h: Array) -> Array:
        joined = eqx.combine(varied, fixed)
        return from_orbitals(joined, occupied_of(joined, h))[1]

    def density(varied: Any, h: Array) -> Array:
        return density_of(occupied_of(eqx.combine(varied, fixed), h))

    energy = lagrangian(system, fock)
    energy_dot = jax.jvp(lambda varied: energy(eqx.combine(varied, fixed)), (varied,), (system_dot,))[1]
    driving = jax.jvp(lambda varied: rebuilt(varied, fock), (varied,), (system_dot,))[1]
    response: Callable = jax.linearize(lambda h: rebuilt(varied, h), fock)[1]
    solve = partial(solve_near_identity, tolerance=_tolerances(system)[2])
    fock_dot = lax.custom_linear_solve(lambda dot: dot - response(dot), driving, solve, solve)
    density_dot = jax.jvp(density, (varied, fock), (system_dot, fock_dot))[1]
    return solution, (energy_dot, fock_dot, density_dot, None, None, None, None)


def _gap(system: System, fock: Array, projector: Array) -> Array:
    """The lowest empty level less the highest filled one: negative if the filling is out of order."""
    basis = Eigenbasis.of(fock, system.overlap)
    covariant = system.overlap @ basis.vectors
    full = ((projector @ covariant) * covariant).sum(axis=0) > 0.5
    lumo = basis.level(jnp.where(full, DROPPED_ENERGY, basis.energies).min())
    return lumo - basis.level(jnp.where(full, basis.energies, -DROPPED_ENERGY).max())


@partial(jax.jit, static_argnames="inner_loop")
def _scf(
    system: System,
    hamiltonian: ArrayLike | None,
    density: ArrayLike | None,
    network: Predictor | None,
    limits: Limits,
    inner_loop: bool,
) -> Solution:
    if network is not None:
        hamiltonian = _predicted(*lax.stop_gradient((system, network)))
    start = tuple(None if matrix is None else matrix_of(system, matrix) for matrix in (hamiltonian, density))
    given = next(matrix for matrix in (*start, system.guess) if matrix is not None)
    found = _solve(system, lax.stop_gradient(start), limits, inner_loop)
    energy, fock, final, stationary, cycles, builds, steps = found
    gap = each_spin(partial(_gap, system), fock, final / occupancy(final)).min()
    converged = stationary & (gap > degeneracy(gap.dtype))
    # Short of a solution the response equations do not hold, and the results depend on the start too.
    memory = jnp.where(converged | ~jnp.isfinite(given), 0, given - lax.stop_gradient(given)).sum()
    results = [differentiable_if(converged, x + memory) for x in (energy, fock, final, gap)]
    energy, fock, final, gap = whole(system, results)
    builds += network is not None
    return Solution(energy, fock, final, gap, cycles, builds, converged, steps, _spin_squared(system, final))


def _spin_squared(system: System, density: Array) -> Array:
    if density.ndim == 2:
        return jnp.zeros(())
    along_z = jnp.diff(system.n_occupied)[0] / 2
    paired = jnp.vdot(density[0] @ system.overlap, system.overlap @ density[1])
    return along_z**2 + system.n_occupied.sum() / 2 - paired


def _predicted(system: System, network: Predictor) -> Array:
    baseline = energy_and_fock(system, system.guess)[1]
    return safe_start(system, network.from_system(system, baseline, tolerance=_PREDICTION_GRADIENT), baseline)


def scf(
    system: System,
    hamiltonian: ArrayLike | None = None,
    *,
    density: ArrayLike | None = None,
    network: Predictor | None = None,
    energy_tolerance: ArrayLike | None = None,
    gradient_tolerance: ArrayLike | None = None,
    max_cycles: ArrayLike = 100,
    inner_loop: bool = True,
) -> Solution:
    """Iterate to self-consistency from a Hamiltonian, a density, a network or, by default, MINAO.

    The tolerances are PySCF's `conv_tol` and `conv_tol_grad`: by default 1e-10 and 1e-7 Eh, and 1e-5 for
    both in mixed precision. Always read `converged`, which also demands a positive gap. Derivatives with
    respect to the system are those of the solution, in either mode and to any order, and NaN without one.

    Between builds, an inner loop converges J and a coarse grid's V_xc. `inner_loop=False` is plain DIIS.
    """
    if sum(start is not None for start in (hamiltonian, density, network)) > 1:
        raise MfjaxError("An SCF has one starting point. Give a Hamiltonian, a density or a network.")
    if network is not None:
        if not isinstance(network, Predictor):
            raise MfjaxError(f"The network is {network!r}. Give one from `hamiltonian.load` or `train`.")
        network.check(system)
    defaults = _tolerances(system)
    require_precision("mfjax.dft")
    limits = Limits(
        jnp.asarray(defaults[0] if energy_tolerance is None else energy_tolerance, float),
        jnp.asarray(defaults[1] if gradient_tolerance is None else gradient_tolerance, float),
        jnp.asarray(max_cycles, int),
    )
    # Without a grid, or with exact integrals, J is much of a build, and iterating on it would save nothing.
    inner_loop = inner_loop and system.functional.family != "hf" and isinstance(system.repulsion, Fitted)
    with serial_blas():
        return jax.block_until_ready(_scf(system, hamiltonian, density, network, limits, inner_loop))
