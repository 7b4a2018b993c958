"""The iterations of an SCF: DIIS on whole Fock builds, with the inner loop between them while it helps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from mfjax.dft.diis import SPACE, Iterates, best_mixture, extrapolate
from mfjax.dft.eigenproblem.eigen import DROPPED_ENERGY, Eigenpairs, orthogonaliser
from mfjax.dft.inner_loop import Loop, Matrix, Step, cheap_field, refixed, settle
from mfjax.dft.kohn_sham import (
    density_factor,
    energy_and_fock,
    exact_exchange,
    filled,
    orbital_gradient,
    solutions_of,
)
from mfjax.dft.spin import Matrices, density_of, each_spin, for_each_spin, occupancy, tilt
from mfjax.dft.system import System

Scalar = Float[Array, ""]
# The inner loop's first gradient, and each later one as a share of the last build's. A cycle gains about
# that share at best.
_FIRST_GRADIENT, _SHARE = 0.02, 0.01
_HALFWAY = 10  # times the loop's tolerance: there a hybrid's exact exchange is renewed
# Below this gap, in hartree, there may be several solutions, and the loop could lead to another.
LEAST_GAP = 0.02
# Below this gradient, plain DIIS takes over where the loop stopped. Above it, it starts afresh.
_NEAR = 1e-3


class Limits(NamedTuple):
    energy: Scalar
    gradient: Scalar
    cycles: Int[Array, ""]


class Exchange(NamedTuple):
    """The exact exchange within the loop's fixed part, and that of each build in the history."""

    held: Matrices
    past: Float[Array, "space entries"]


class Cycle(NamedTuple):
    """`energy`, `fock` and `gradient` are those of `density`. The next cycle starts from `trial`.

    Once the `loop` has been given up, its `inner_tolerance` is infinite, and it only diagonalises `trial`.
    """

    cycles: Int[Array, ""]
    builds: Int[Array, ""]
    energy: Scalar
    fock: Matrices
    density: Matrices
    gradient: Scalar
    converged: Bool[Array, ""]
    history: Iterates
    trial: Matrices
    loop: Loop | None
    inner_tolerance: Scalar
    looping: Bool[Array, ""]
    exchange: Exchange | None


def iterate(
    system: System, hamiltonian: Matrices | None, density: Matrices | None, limits: Limits, inner_loop: bool
) -> Cycle:
    """The last cycle from a Hamiltonian, a density or the system's guess."""
    x, first = orthogonaliser(system.overlap), _start(system, hamiltonian, density, inner_loop)

    def cycle(last: Cycle) -> Cycle:
        step = last.loop and _settled(system, x, last, last.loop)
        solution = step.solution if step else solutions_of(last.trial, x)
        occupied = filled(system, solution[1])
        current = density_of(occupied)
        exchange = exact_exchange(system, current, occupied)
        energy, fock = energy_and_fock(system, current, occupied, exchange)
        error = orbital_gradient(system, x, fock, occupied)
        # With the loop, DIIS extrapolates the part of the Fock matrix that the loop holds fixed.
        history, best = extrapolate(last.history, fock - last.looping * step.field if step else fock, error)
        gradient = jnp.linalg.norm(error.ravel())
        stationary = gradient < limits.gradient
        converged = stationary & (jnp.abs(energy - last.energy) <= limits.energy)
        now = last._replace(
            cycles=last.cycles + 1,
            builds=last.builds + 1,
            energy=energy,
            fock=fock,
            density=current,
            gradient=gradient,
            converged=converged,
            history=history,
            trial=best,
            loop=step and step.loop,
        )
        if not step:
            return now
        if last.exchange:
            past = last.exchange.past.at[last.history.filled % SPACE].set(exchange.ravel())
            now = now._replace(
                exchange=Exchange(best_mixture(history._replace(values=past)).reshape(fock.shape), past)
            )

        gap, descent = _prospects(system, solution, fock)
        sound = gap > LEAST_GAP
        # The loop gains so much in a cycle that waiting for the energy to stand still would waste a build.
        converged = sound & (converged | (stationary & (descent <= limits.energy)))
        helps = converged | (sound & (step.gradient <= last.inner_tolerance) & (gradient < last.gradient / 2))
        loop, trial = refixed(system, x, step.loop, best)
        tolerance = jnp.maximum(_SHARE * gradient, limits.gradient / 4)
        looped = now._replace(converged=converged, trial=trial, loop=loop, inner_tolerance=tolerance)

        plain = now._replace(
            converged=jnp.array(False),
            history=first.history,
            trial=fock,
            inner_tolerance=jnp.array(jnp.inf, float),
            looping=jnp.array(False),
        )
        plain = afresh(plain, last.looping & ~helps & ~(sound & (gradient < _NEAR)))
        return _choose(last.looping, _choose(helps, looped, plain), now)

    def afresh(now: Cycle, wanted: Bool[Array, ""]) -> Cycle:
        """Go where plain DIIS starts, so as to end where it does."""
        if hamiltonian is not None or density is not None:
            return now._replace(trial=jnp.where(wanted, first.trial, now.trial))
        # Under vmap a `cond` would build in every cycle, and a loop does so only when some member needs it.
        _, trial = lax.while_loop(
            lambda state: state[0],
            lambda _: (jnp.array(False), energy_and_fock(system, system.guess)[1]),
            (wanted, now.trial),
        )
        return now._replace(trial=trial, builds=now.builds + wanted)

    def unfinished(last: Cycle) -> Array:
        hopeful = (last.cycles < limits.cycles) & jnp.isfinite(last.trial).all()
        return (last.cycles == 0) | (~last.converged & hopeful)

    return lax.while_loop(unfinished, cycle, first)


def _settled(system: System, x: Matrix, last: Cycle, loop: Loop) -> Step:
    """The inner loop between two builds. Exact exchange costs little more than one of its steps, but responds
    too strongly to be held fixed all the way, so it is built once more halfway.
    """
    if (exchange := last.exchange) is None:
        return settle(system, x, loop, last.trial, last.inner_tolerance)

    def renewed(step: Step) -> tuple[Loop, Matrices]:
        occupied = filled(system, step.solution[1])
        change = exact_exchange(system, density_of(occupied), occupied) - exchange.held
        return refixed(system, x, step.loop, loop.fixed + change)

    def half(second: Array, step: Step) -> Step:
        around, trial = lax.cond(second, renewed, lambda step: (step.loop, step.next_trial), step)
        return settle(system, x, around, trial, jnp.where(second, 1, _HALFWAY) * last.inner_tolerance)

    halves = 1 + jnp.isfinite(last.inner_tolerance).astype(int)
    return lax.fori_loop(0, halves, half, Step.before(loop, last.trial))


def _start(system: System, hamiltonian: Matrices | None, density: Matrices | None, inner_loop: bool) -> Cycle:
    """A given start may be the solution already. The guess is not, and the coarse grid does for it."""
    infinity, guess = jnp.array(jnp.inf, float), system.guess if density is None else density
    energy, loop, tolerance, exchange = infinity, None, infinity, jnp.zeros_like(guess)
    if hamiltonian is not None:
        trial, loop = hamiltonian, Loop.around(system, hamiltonian) if inner_loop else None
    elif inner_loop:
        field, tolerance = cheap_field(system, guess), jnp.array(_FIRST_GRADIENT, float)
        if density is None:
            exchange = exact_exchange(system, guess, density_factor(guess, system.shape.n_occupied))
            trial = for_each_spin(system.core, guess) + exchange + field
        else:
            exchange = exact_exchange(system, guess, None)
            energy, trial = energy_and_fock(system, guess, None, exchange)
        loop = Loop.around(system, trial - field)
    else:
        energy, trial = energy_and_fock(system, guess)
    if trial.ndim == 3 and hamiltonian is None:
        trial += tilt(len(system.core))
    return Cycle(
        cycles=jnp.array(0),
        builds=jnp.array(int(hamiltonian is None)),
        energy=energy,
        fock=trial,
        density=jnp.zeros_like(trial),
        gradient=infinity,
        converged=jnp.array(False),
        history=Iterates.empty(trial),
        trial=trial,
        loop=loop,
        inner_tolerance=tolerance,
        looping=jnp.array(inner_loop),
        exchange=Exchange(exchange, Iterates.empty(trial).values)
        if inner_loop and system.functional.is_hybrid
        else None,
    )


def _prospects(system: System, solution: Eigenpairs, fock: Matrices) -> tuple[Scalar, Scalar]:
    """The gap, and the energy that is still to be gained by perturbation theory: 2 Σ F_ai² / (ε_a - ε_i)."""
    width = system.shape.n_occupied

    def one(fock: Matrix, levels: Array, orbitals: Matrix, count: Array) -> tuple[Scalar, Scalar]:
        full = jnp.arange(len(levels)) < count
        pairs = ~full[:, None] & full[None, :width]
        gaps = jnp.where(pairs, levels[:, None] - levels[None, :width], DROPPED_ENERGY)
        couplings = jnp.where(pairs, orbitals.T @ (fock @ orbitals[:, :width]), 0)
        return gaps.min(), (couplings**2 / gaps).sum()

    gaps, descents = each_spin(one, fock, *solution, system.n_occupied)
    return gaps.min(), occupancy(fock) * descents.sum()


def _choose(condition: Bool[Array, ""], this: Cycle, that: Cycle) -> Cycle:
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), this, that)
