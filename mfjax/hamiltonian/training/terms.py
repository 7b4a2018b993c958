"""The terms of the training loss. Each draws its own frames and gives a gradient for the weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from mfjax import dft
from mfjax.hamiltonian.equivariant.correction import Correction, linearise, pull_back
from mfjax.hamiltonian.inputs.labels import padded_label
from mfjax.hamiltonian.inputs.prepared import Frame, completed
from mfjax.hamiltonian.losses import distance, self_consistency_residual
from mfjax.hamiltonian.training.budget import Budget
from mfjax.hamiltonian.training.checkpoints import Snapshot
from mfjax.hamiltonian.training.feeds import Feed, Labelled, Target

Corrections = Float[np.ndarray | Array, "frames size size"]
Gradient = tuple[PyTree, dict[str, float]]  # and the mean absolute errors in hartree, by name
Objective = Callable[..., tuple[Array, Array]]  # a frame's loss, and the number to record for it
_LOSS_UNIT = 1e-3  # Eh: keeps gradients far above Adam's epsilon
_LOOP_GRADIENT = 1e-5


class Setup(NamedTuple):
    """What a term is made from.

    A step takes `size` frames from `feed`, in `batches` batches, and `weight` scales its gradient. `labels`
    is the term of the labelled frames, if any. `budget` tells how far the run is, and is only to be read.
    """

    feed: Feed
    size: int
    weight: float
    batches: int
    labels: "Term | None"
    budget: Budget
    rng: np.random.Generator


class Term(ABC):
    """One part of the loss. Each step of `train` descends the sum of its terms' gradients."""

    draws_labels = False  # whether it calls `setup.labels` itself, which is then no term of its own
    waited = 0.0  # seconds of the last `gradient` that went on work which the next need not do

    def __init__(self, setup: Setup) -> None:
        self.feed, self.size, self.weight = setup.feed, setup.size, setup.weight

    @abstractmethod
    def gradient(self, model: Correction) -> Gradient:
        """The gradient on the next frames."""

    def linearise(
        self, model: Correction, rows: Sequence[int]
    ) -> tuple[Corrections, Callable[[Corrections], PyTree]]:
        """The corrections of frames of one shape, and the map from their gradient to the weights'."""
        learned, linearisation = linearise(model, *self.feed.frames.inputs(rows))
        return learned, partial(pull_back, linearisation)

    def towards(self, model: Correction, batch: Sequence[Target]) -> tuple[PyTree, float]:
        """The gradient of the label loss against `batch`, and the mean absolute error."""
        rows, targets = zip(*batch, strict=True)
        learned, to_weights = self.linearise(model, rows)
        sizes = self.feed.frames.n_orbitals[list(rows)]
        gradient, error = label_gradient(learned, np.array(targets), sizes, self.weight)
        return to_weights(gradient), float(error)

    def snapshot(self) -> Snapshot:
        """What the term holds beyond its feed."""
        return Snapshot({}, {})

    def restore(self, snapshot: Snapshot) -> None:
        return

    def close(self) -> None:
        """Wait for any background work."""
        return


class LabelTerm(Term):
    """The distance to computed Fock matrices, which needs a frame's integrals only once."""

    feed: Labelled

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.draws = self.feed.draws(self.size, systems=False)

    def gradient(self, model: Correction) -> Gradient:
        feed, (rows, apply) = self.feed, next(self.draws)
        feed.used.update(rows)
        batch = [(int(row), target) for row, target in apply(lambda target: target)]
        gradient, error = self.towards(model, batch)
        return gradient, {"label_error": error}


class LossTerm(Term):
    """The mean over the frames of a pure `objective` of each one's H, any label, and its system.

    It is recorded as `name`, and `builds` are the purposes of the Fock builds that it spends on a frame.
    """

    def __init__(self, setup: Setup, objective: Objective, name: str, builds: Sequence[str] = ()) -> None:
        super().__init__(setup)
        self.objective, self.name, self.builds = objective, name, builds
        self.draws = self.feed.draws(self.size)

    def gradient(self, model: Correction) -> Gradient:
        feed, draw = self.feed, next(self.draws)
        feed.used.update(draw.rows)
        learned, to_weights = self.linearise(model, draw.rows)
        corrections = dict(zip(draw.rows, np.asarray(learned), strict=True))
        weight = np.asarray(self.weight / len(draw.rows))

        def differentiate(prepared: tuple[Frame, dft.System]) -> tuple[Array, Array]:
            frame, system = prepared
            for purpose in self.builds:
                feed.frames.count(purpose)
            label = [padded_label(feed.frames, frame, feed.labels)] if isinstance(feed, Labelled) else []
            own = corrections[frame.row]
            return _loss_gradient(self.objective, model.loop, own, frame.baseline, weight, system, *label)

        gradients, values = zip(*draw.apply(differentiate), strict=True)
        return to_weights(np.stack(gradients)), {self.name: float(np.mean(values))}


class SelfConsistencyTerm(LossTerm):
    """The paper's loss, ‖H - F(D(H))‖², differentiated through `dft.eigh`, the Fock build and any loop."""

    def __init__(self, setup: Setup, truncation: float = math.inf) -> None:
        super().__init__(setup, _PapersLoss(truncation), "residual", ("training", "response"))


class _PapersLoss(NamedTuple):
    truncation: float = math.inf

    def __call__(self, h: Array, system: dft.System) -> tuple[Array, Array]:
        residual = self_consistency_residual(h, system, truncation=self.truncation)
        return jnp.sum(residual**2), distance(residual, jnp.sum(system.orbital_mask))[1]


@jax.jit
def label_gradient(
    learned: Corrections, targets: Corrections, n_orbitals: Int[Array, " frames"], weight: Float[Array, ""]
) -> tuple[Corrections, Float[Array, ""]]:
    def loss(learned: Array) -> tuple[Array, Array]:
        losses, errors = jax.vmap(distance)(learned - targets, n_orbitals)
        return weight * losses.mean() / _LOSS_UNIT, errors.mean()

    return jax.grad(loss, has_aux=True)(learned)


@eqx.filter_jit
def _loss_gradient(
    objective: Objective,
    loop: bool,
    learned: Array,
    baseline: ArrayLike,
    weight: ArrayLike,
    system: dft.System,
    *label: ArrayLike,
) -> tuple[Array, Array]:
    """The gradient in the correction, and the number to record."""

    def scaled(learned: Array) -> tuple[ArrayLike, Array]:
        value, recorded = objective(
            completed(loop, system, learned + baseline, _LOOP_GRADIENT), *label, system
        )
        return weight * value / _LOSS_UNIT, recorded

    return jax.grad(scaled, has_aux=True)(learned)
