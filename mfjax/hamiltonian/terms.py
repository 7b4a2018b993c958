"""The terms of the training loss. Each draws its own frames and gives a gradient for the weights."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import islice

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from mfjax import dft
from mfjax.hamiltonian.checkpoints import Snapshot
from mfjax.hamiltonian.frames import Frames, Matrix, stack
from mfjax.hamiltonian.losses import distance, self_consistency_residual
from mfjax.hamiltonian.model import Model, linearise, pull_back
from mfjax.hamiltonian.sources import Labelled, Unlabelled
from mfjax.hamiltonian.spectrum import safe_start

Corrections = Float[Array, "frames size size"]
Target = tuple[int, Matrix]  # a row, and its Fock matrix less its baseline
_LOSS_UNIT = 1e-3  # Eh: keeps gradients far above Adam's epsilon
_STEPS_PER_SOLUTION = 8
_REPLAY_TOLERANCE = 1e-4  # of the SCF's orbital gradient; it leaves the Fock matrix within about 1 µEh


class Term(ABC):
    """Gives the network batches of `size` frames from `source`."""

    source: Labelled | Unlabelled
    size: int

    @abstractmethod
    def gradient(self, model: Model) -> tuple[PyTree, dict[str, float]]:
        """The gradient on the next frames, and their mean absolute error in hartree, by its name."""

    def snapshot(self) -> Snapshot:
        """What the term holds beyond its source."""
        return Snapshot({}, {})

    def restore(self, snapshot: Snapshot) -> None:
        return


class LabelTerm(Term):
    """The distance to computed Fock matrices, on batches of `size`."""

    def __init__(self, source: Labelled, size: int) -> None:
        self.source, self.size, self.stream = source, size, source.draw(size)

    def gradient(self, model: Model) -> tuple[PyTree, dict[str, float]]:
        batch = [(frame.row, label - frame.baseline) for frame, label in islice(self.stream, self.size)]
        self.source.used.update(row for row, _ in batch)
        gradient, error = _supervised(model, self.source.frames, batch, 1.0)
        return gradient, {"label_error": error}


class SelfConsistencyTerm(Term):
    """The distance from a prediction to its own Fock matrix, differentiated through both."""

    size = 1

    def __init__(self, source: Unlabelled, weight: float) -> None:
        self.source, self.weight, self.stream = source, weight, source.draw(endless=True)

    def gradient(self, model: Model) -> tuple[PyTree, dict[str, float]]:
        frame, system = next(self.stream)
        self.source.used.add(frame.row)
        self.source.frames.builds.update(["training", "response"])
        learned, linearisation = linearise(model, frame.molecule, frame.padding)
        gradient, error = _self_consistency_gradient(learned, frame.baseline, system, self.weight)
        return pull_back(linearisation, gradient), {"residual": float(error)}


class ReplayTerm(Term):
    """The distance to the network's own predictions, each iterated to self-consistency once and then kept.

    No gradient passes through the eigenproblem or the Fock build: this is labelling from a good guess.
    `labels` are drawn as often as if they lay in the pool.
    """

    size = 2

    def __init__(
        self, source: Unlabelled, weight: float, labels: LabelTerm | None, rng: np.random.Generator
    ) -> None:
        self.source, self.weight, self.labels, self.rng = source, weight, labels, rng
        self.stream = source.draw(endless=False)
        self.pools: list[list[Target]] = [[] for _ in source.frames.shapes]
        self.calls = 0

    def gradient(self, model: Model) -> tuple[PyTree, dict[str, float]]:
        due = self.calls % _STEPS_PER_SOLUTION == 0 or self.calls < len(self.pools) or not any(self.pools)
        self.calls += 1
        if due and (pool := self._solve_next(model)):
            batch = [pool[-1], pool[self.rng.integers(len(pool))]]
        else:
            counts = np.array([*map(len, self.pools), len(self.labels.source.rows) if self.labels else 0])
            if not counts.any():
                return jax.tree.map(lambda weights: weights * np.nan, model.weights), {}
            choice = self.rng.choice(len(counts), p=counts / counts.sum())
            if self.labels and choice == len(self.pools):
                return self.labels.gradient(model)
            batch = [self.pools[choice][pick] for pick in self.rng.integers(counts[choice], size=2)]
        gradient, error = _supervised(model, self.source.frames, batch, self.weight)
        return gradient, {"replay_error": error}

    def snapshot(self) -> Snapshot:
        arrays = {f"pool{i}": np.array([h for _, h in pool]) for i, pool in enumerate(self.pools) if pool}
        rows = [[row for row, _ in pool] for pool in self.pools]
        return Snapshot(arrays, {"pools": rows, "calls": self.calls, "rng": self.rng.bit_generator.state})

    def restore(self, snapshot: Snapshot) -> None:
        arrays, notes = snapshot
        self.pools = [
            list(zip(rows, arrays.get(f"pool{i}", []), strict=True)) for i, rows in enumerate(notes["pools"])
        ]
        self.calls, self.rng.bit_generator.state = notes["calls"], notes["rng"]

    def _solve_next(self, model: Model) -> list[Target]:
        """Add the next frame to the pool of its shape and give that pool; nothing if the SCF fails."""
        frames = self.source.frames
        for frame, system in islice(self.stream, 1):
            space = np.asarray(system.overlap), int(system.n_occupied)
            guess = safe_start(frame.predict(model), frame.baseline, *space)
            solution = dft.scf(system, guess, energy_tolerance=np.inf, gradient_tolerance=_REPLAY_TOLERANCE)
            frames.builds["training"] += int(solution.builds)
            if solution.converged:
                self.source.used.add(frame.row)
                pool = self.pools[frames.groups[frame.row]]
                pool.append((frame.row, (np.asarray(solution.fock) - frame.baseline).astype(np.float32)))
                return pool
        return []


def _supervised(model: Model, frames: Frames, batch: Sequence[Target], weight: float) -> tuple[PyTree, float]:
    rows, targets = zip(*batch, strict=True)
    molecules, paddings = zip(*map(frames.inputs, rows), strict=True)
    learned, linearisation = linearise(model, stack(molecules), paddings[0])
    gradient, error = _label_gradient(
        learned, np.array(targets, np.float32), frames.n_orbitals[list(rows)], weight
    )
    return pull_back(linearisation, gradient), float(error)


@jax.jit
def _label_gradient(
    learned: Corrections, targets: Corrections, n_orbitals: Int[Array, " frames"], weight: Float[Array, ""]
) -> tuple[Corrections, Float[Array, ""]]:
    def loss(learned: Array) -> tuple[Array, Array]:
        losses, errors = jax.vmap(distance)(learned - targets, n_orbitals)
        return weight * losses.mean() / _LOSS_UNIT, errors.mean()

    return jax.grad(loss, has_aux=True)(learned)


@jax.jit
def _self_consistency_gradient(
    learned: Corrections, baseline: Float[Array, "size size"], system: dft.System, weight: Float[Array, ""]
) -> tuple[Corrections, Float[Array, ""]]:
    def loss(learned: Array) -> tuple[Array, Array]:
        residual = self_consistency_residual(baseline + learned[0], system)
        value, error = distance(residual, jnp.sum(system.orbital_mask))
        return weight * value / _LOSS_UNIT, error

    return jax.grad(loss, has_aux=True)(learned)
