"""Self-consistency in the cheap part of the Fock matrix, with the rest held fixed.

    H = fixed + M[D(H)],    M[D] = J[D] + V_xc[D] on the system's coarse grid, if it has one.

M costs about a tenth of a build, and has nearly all of the Fock matrix's response to the density. So a
solution of this equation is 10 to 100 times nearer the true one than the density that `fixed` came from.
An SCF solves it between its builds. `coulomb_loop` solves it with J alone, which needs no grid.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from mfjax.dft.diis import SPACE, Iterates, best_mixture, extrapolate, solve_near_identity
from mfjax.dft.eigenproblem.derivatives import differentiable_if
from mfjax.dft.eigenproblem.eigen import Eigenpairs, degeneracy, orthogonaliser
from mfjax.dft.kohn_sham import coulomb, filled, matrix_of, occupied_of, orbital_gradient, solutions_of, xc_of
from mfjax.dft.spin import Matrices, Orbitals, density_of, each_spin
from mfjax.dft.system import System, whole
from mfjax.runtime.primitives import by_rule_only

Matrix = Float[Array, "n n"]
_STEPS_BETWEEN_BUILDS = 25
_STEPS_ALONE = 100
_FLOAT32_GRADIENT, _FLOAT32_RESPONSE = 1e-5, 1e-3  # the first for each orbital


def cheap_field(system: System, density: Matrices, occupied: Orbitals | None = None) -> Matrices:
    """M[D]."""
    field = coulomb(system, density)
    if system.coarse_grid is None:
        return field
    return field + xc_of(replace(system, grid=system.coarse_grid), density, occupied)[1]


def without_grids(system: System) -> System:
    """All that `coulomb_loop` reads of a system."""
    return replace(system, basis=None, grid=None, coarse_grid=None, long_range=None)


class Loop(NamedTuple):
    """`fixed`, and the last few fields M with the orbitals that gave them.

    Those pairs hold for any `fixed`, so each solution after the first takes only a few steps.
    """

    fixed: Matrices
    fields: Iterates
    occupied: Float[Array, "space *spin n k"]

    @classmethod
    def around(cls, system: System, fixed: Matrices) -> "Loop":
        return cls(
            fixed, Iterates.empty(fixed), jnp.zeros((SPACE, *fixed.shape[:-1], system.shape.n_occupied))
        )


class Step(NamedTuple):
    """The `solution` of one trial matrix, its `field` M, and the `gradient` that is left."""

    loop: Loop
    solution: Eigenpairs
    field: Matrices
    gradient: Float[Array, ""]
    next_trial: Matrices

    @classmethod
    def before(cls, loop: Loop, trial: Matrices) -> "Step":
        """What stands in for a last step until there has been one."""
        return cls(loop, (trial[..., 0], trial), trial, jnp.array(jnp.inf, trial.dtype), trial)


def settle(
    system: System,
    x: Matrix,
    loop: Loop,
    trial: Matrices,
    tolerance: Float[Array, ""],
    most_steps: int = _STEPS_BETWEEN_BUILDS,
) -> Step:
    """DIIS from `trial`, for one step or more, until the gradient is within `tolerance` or it gives up."""

    def step(last: Step) -> Step:
        solution = solutions_of(last.next_trial, x)
        occupied = filled(system, solution[1])
        field = cheap_field(system, density_of(occupied), occupied)
        error = orbital_gradient(system, x, loop.fixed + field, occupied)
        fields, best = extrapolate(last.loop.fields, field, error)
        spaces = last.loop.occupied.at[last.loop.fields.filled % SPACE].set(occupied)
        return Step(
            Loop(loop.fixed, fields, spaces),
            solution,
            field,
            jnp.linalg.norm(error.ravel()),
            loop.fixed + best,
        )

    def unfinished(last: Step) -> Array:
        steps = last.loop.fields.filled - loop.fields.filled
        return (steps == 0) | ((last.gradient > tolerance) & (steps < most_steps))

    return lax.while_loop(unfinished, step, Step.before(loop, trial))


def refixed(system: System, x: Matrix, loop: Loop, fixed: Matrices) -> tuple[Loop, Matrices]:
    """The loop around another fixed part, and the best trial matrix that its past steps give there."""
    changes = jax.vmap(lambda occupied: orbital_gradient(system, x, fixed - loop.fixed, occupied))(
        loop.occupied
    )
    fields = loop.fields._replace(errors=loop.fields.errors + changes.reshape(SPACE, -1))
    return Loop(fixed, fields, loop.occupied), fixed + best_mixture(fields).reshape(fixed.shape)


@jax.jit
def coulomb_loop(
    system: System, h: ArrayLike, density: ArrayLike, *, tolerance: ArrayLike = 1e-8
) -> Matrices:
    """The H that solves H = h + J[D(H) - density]: `h` with the Coulomb field of its own electrons.

    It iterates to an orbital gradient of `tolerance`, and gives NaN if it finds no solution with a gap.
    Derivatives are those of the solution, in either mode and to any order, to ten times `tolerance`.
    """
    given, system, h = system, without_grids(system), matrix_of(system, h)
    fixed, tolerance = h - cheap_field(system, matrix_of(system, density)), jnp.asarray(tolerance, h.dtype)
    response = 10 * tolerance
    if h.dtype == jnp.float32:
        tolerance, response = (
            tolerance.clip(_FLOAT32_GRADIENT * h.shape[-1]),
            response.clip(_FLOAT32_RESPONSE),
        )
    found, converged = _solution(*lax.stop_gradient((system, fixed, h, tolerance)))

    def mismatch(h: Array) -> Array:
        occupied = occupied_of(system, h)
        return h - fixed - cheap_field(system, density_of(occupied))

    # With χ = dD/dH, a change of the solution obeys (1 - Jχ) dH = d(fixed), whatever path led there.
    solve = partial(solve_near_identity, tolerance=response)
    root = lax.custom_root(
        mismatch,
        found,
        lambda _, h: by_rule_only(h, fixed, system.overlap),
        lambda linear, dot: lax.custom_linear_solve(linear, dot, solve, solve),
    )
    return whole(given, differentiable_if(converged, root) + jnp.where(converged, 0, jnp.nan))


def _solution(system: System, fixed: Matrices, start: Matrices, tolerance: Array) -> tuple[Matrices, Array]:
    """The last trial matrix, or zeros in place of NaN, and whether it is a solution."""
    x, loop = orthogonaliser(system.overlap), Loop.around(system, fixed)
    last = settle(system, x, loop, start, tolerance, _STEPS_ALONE)
    levels, orbitals = solutions_of(h := jnp.nan_to_num(last.next_trial), x)

    def is_sound(now: Array, before: Array, levels: Array, count: Array) -> Array:
        bounded = jnp.pad(levels, 1, constant_values=(-jnp.inf, jnp.inf))
        # Symmetry can make the gradient vanish although H would fill other orbitals than those that made it.
        in_order = ((now.T @ system.overlap @ before) ** 2).sum() > count - 0.5
        return in_order & (bounded[count + 1] - bounded[count] > degeneracy(levels.dtype))

    sound = each_spin(
        is_sound, filled(system, orbitals), filled(system, last.solution[1]), levels, system.n_occupied
    )
    return h, (last.gradient <= tolerance) & sound.all()
