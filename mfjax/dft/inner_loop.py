"""Self-consistency in the cheap part of the Fock matrix, with the rest held fixed.

    H = fixed + M[D(H)],    M[D] = J[D] + V_xc[D] on the coarse grid.

M costs about a tenth of a build, and has nearly all of the Fock matrix's response to the density. So a
solution of this equation is 10 to 100 times nearer the true one than the density that `fixed` came from.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from mfjax.dft.diis import SPACE, Iterates, best_mixture, extrapolate
from mfjax.dft.eigenproblem.eigen import Eigenpairs, diagonalise
from mfjax.dft.kohn_sham import filled, orbital_gradient
from mfjax.dft.system import System
from mfjax.dft.xc import exchange_correlation

Matrix = Float[Array, "n n"]
_MOST_STEPS = 25


def cheap_field(system: System, density: Matrix, occupied: Float[Array, "n k"] | None = None) -> Matrix:
    """M[D]."""
    coarse = replace(system, grid=system.coarse_grid)
    return system.repulsion.coulomb(density) + exchange_correlation(coarse, density, occupied)[1]


class Loop(NamedTuple):
    """`fixed`, and the last few fields M with the orbitals that gave them.

    Those pairs hold for any `fixed`, so each solution after the first takes only a few steps.
    """

    fixed: Matrix
    fields: Iterates
    occupied: Float[Array, "space n k"]

    @classmethod
    def around(cls, system: System, fixed: Matrix) -> "Loop":
        return cls(fixed, Iterates.empty(fixed), jnp.zeros((SPACE, len(fixed), system.shape.n_occupied)))


class Step(NamedTuple):
    """The `solution` of one trial matrix, its `field` M, and the `gradient` that is left."""

    loop: Loop
    solution: Eigenpairs
    field: Matrix
    gradient: Float[Array, ""]
    next_trial: Matrix


def settle(system: System, x: Matrix, loop: Loop, trial: Matrix, tolerance: Float[Array, ""]) -> Step:
    """DIIS from `trial`, for one step or more, until the gradient is within `tolerance` or it gives up."""

    def step(last: Step) -> Step:
        solution = diagonalise(last.next_trial, x)
        occupied = filled(system, solution[1])
        field = cheap_field(system, 2 * occupied @ occupied.T, occupied)
        error = orbital_gradient(system, x, loop.fixed + field, occupied)
        fields, best = extrapolate(last.loop.fields, field, error)
        spaces = last.loop.occupied.at[last.loop.fields.filled % SPACE].set(occupied)
        return Step(
            Loop(loop.fixed, fields, spaces), solution, field, jnp.linalg.norm(error), loop.fixed + best
        )

    def unfinished(last: Step) -> Array:
        steps = last.loop.fields.filled - loop.fields.filled
        return (steps == 0) | ((last.gradient > tolerance) & (steps < _MOST_STEPS))

    return lax.while_loop(unfinished, step, Step(loop, (trial[0], trial), trial, tolerance, trial))


def refixed(system: System, x: Matrix, loop: Loop, fixed: Matrix) -> tuple[Loop, Matrix]:
    """The loop around another fixed part, and the best trial matrix that its past steps give there."""
    changes = jax.vmap(lambda occupied: orbital_gradient(system, x, fixed - loop.fixed, occupied))(
        loop.occupied
    )
    fields = loop.fields._replace(errors=loop.fields.errors + changes.reshape(SPACE, -1))
    return Loop(fixed, fields, loop.occupied), fixed + best_mixture(fields).reshape(fixed.shape)
