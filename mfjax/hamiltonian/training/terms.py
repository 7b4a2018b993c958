"""The terms of the training loss. Each draws its own frames and gives a gradient for the weights."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from mfjax import dft
from mfjax.hamiltonian.equivariant.correction import Correction, linearise, pull_back
from mfjax.hamiltonian.inputs.labels import padded_label
from mfjax.hamiltonian.inputs.prepared import Frame, Matrix, PreparedFrames, stack
from mfjax.hamiltonian.losses import distance, self_consistency_residual
from mfjax.hamiltonian.training.checkpoints import Snapshot
from mfjax.hamiltonian.training.feeds import Draw, Labelled, Unlabelled

Corrections = Float[Array, "frames size size"]
Target = tuple[int, Matrix]  # a row, and its Fock matrix less its baseline
Gradient = tuple[PyTree, dict[str, float]]  # and the mean absolute errors in hartree, by name
_LOSS_UNIT = 1e-3  # Eh: keeps gradients far above Adam's epsilon


class Term(ABC):
    """Gives the network batches of `size` frames from `source`."""

    source: Labelled | Unlabelled
    size: int

    @abstractmethod
    def gradient(self, model: Correction) -> Gradient:
        """The gradient on the next frames."""

    def snapshot(self) -> Snapshot:
        """What the term holds beyond its source."""
        return Snapshot({}, {})

    def restore(self, snapshot: Snapshot) -> None:
        return

    def close(self) -> None:
        """Wait for any background work."""
        return


class LabelTerm(Term):
    """The distance to computed Fock matrices, on batches of `size`."""

    def __init__(self, source: Labelled, size: int) -> None:
        self.source, self.size, self.draws = source, size, source.draws(size)
        self.labels = source.labels

    def gradient(self, model: Correction) -> Gradient:
        source, (rows, apply) = self.source, next(self.draws)
        found = apply(
            lambda frame: [np.float32(padded_label(source.frames, frame, self.labels) - frame.baseline)]
        )
        source.used.update(rows)
        batch = [(row, target) for row, (target,) in zip(rows, found, strict=True)]
        gradient, error = supervised_gradient(model, source.frames, batch, 1.0)
        return gradient, {"label_error": error}


class SelfConsistencyTerm(Term):
    """The paper's loss, ‖H - F(D(H))‖², differentiated through the eigenproblem and the Fock build."""

    def __init__(self, source: Unlabelled, size: int, weight: float) -> None:
        self.source, self.size, self.weight = source, size, weight
        self.draws = source.draws(size, endless=True)

    def gradient(self, model: Correction) -> Gradient:
        draw = next(self.draws)
        self.source.used.update(draw.rows)
        return self_consistency_gradient(model, self.source.frames, draw, self.weight)


def linearised(model: Correction, frames: PreparedFrames, rows: Sequence[int]) -> tuple[Corrections, Any]:
    molecules, paddings = zip(*map(frames.inputs, rows), strict=True)
    return linearise(model, stack(molecules), paddings[0])


def supervised_gradient(
    model: Correction, frames: PreparedFrames, batch: Sequence[Target], weight: float
) -> tuple[PyTree, float]:
    rows, targets = zip(*batch, strict=True)
    learned, linearisation = linearised(model, frames, rows)
    gradient, error = _label_gradient(learned, np.array(targets), frames.n_orbitals[list(rows)], weight)
    return pull_back(linearisation, gradient), float(error)


def self_consistency_gradient(
    model: Correction, frames: PreparedFrames, draw: Draw, weight: float
) -> Gradient:
    learned, linearisation = linearised(model, frames, draw.rows)
    corrections = dict(zip(draw.rows, np.asarray(learned)[:, None], strict=True))

    def differentiate(prepared: tuple[Frame, dft.System]) -> tuple[Corrections, Array]:
        frame, system = prepared
        for purpose in ("training", "response"):
            frames.count(purpose)
        return _self_consistency_gradient(
            corrections[frame.row], frame.baseline, system, weight / len(draw.rows)
        )

    gradients, errors = zip(*draw.apply(differentiate), strict=True)
    return pull_back(linearisation, np.concatenate(gradients)), {"residual": float(np.mean(errors))}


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
        return weight * jnp.sum(residual**2) / _LOSS_UNIT, distance(residual, jnp.sum(system.orbital_mask))[1]

    return jax.grad(loss, has_aux=True)(learned)
