"""A predictor of HOMO and LUMO with no Hamiltonian in between, on the network's own backbone."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from mfjax import Dataset, Level
from mfjax.dft.boundary.meanfield import molecule
from mfjax.hamiltonian.equivariant.graph import Graph
from mfjax.hamiltonian.equivariant.layers import Backbone, Sizes
from mfjax.hamiltonian.equivariant.layout import Layout
from mfjax.hamiltonian.inference.observables import spectrum_of
from mfjax.hamiltonian.training.optimiser import initial_state, update

_RATE = 3e-3
_CHECKS = 20


def frontier(data: Dataset, level: Level) -> np.ndarray:
    """Each label's HOMO and LUMO, in hartree."""
    labels = data.hamiltonians[level.name]
    spectra = (spectrum_of(molecule(data, row, level.basis), labels[row]) for row in range(len(data)))
    return np.array([(spectrum.homo, spectrum.lumo) for spectrum in spectra])


def fit(data: Dataset, level: Level, layout: Layout, steps: int) -> Callable[[Dataset], np.ndarray]:
    """Average two scalars over the atoms. A tenth of the labels choose when to stop."""
    targets = frontier(data, level)
    mean, spread, held = targets.mean(axis=0), targets.std(axis=0), max(len(data) // 10, 1)
    structure, weights = nnx.split(Backbone(layout, Sizes(), seed=0, modulated=False))

    @jax.jit
    def predict(weights: nnx.State, numbers: jax.Array, positions: jax.Array) -> jax.Array:
        graph = Graph.from_frame(layout, numbers, positions, numbers.sum() // 2, len(numbers) - 1)
        scalars = nnx.merge(structure, weights)(graph)[0].atoms[0, :, 0, :2]
        return mean + spread * scalars.mean(axis=0, where=(numbers > 0)[:, None])

    def predict_all(weights: nnx.State, frames: Dataset) -> np.ndarray:
        atoms = frames.n_atoms.max()
        pairs = zip(frames.numbers[:, :atoms], frames.positions[:, :atoms], strict=True)
        return np.array([predict(weights, *frame) for frame in pairs])

    @jax.jit
    @jax.grad
    def gradient(
        weights: nnx.State, numbers: jax.Array, positions: jax.Array, target: jax.Array
    ) -> jax.Array:
        return (jnp.abs(predict(weights, numbers, positions) - target) / spread).mean()

    state, atoms, best = initial_state(weights), data.n_atoms.max(), (np.inf, weights)
    for step, row in enumerate(np.random.default_rng(0).integers(held, len(data), steps), start=1):
        slope = gradient(state.weights, data.numbers[row, :atoms], data.positions[row, :atoms], targets[row])
        state = update(state, [slope], np.float32(_RATE * min(step / 30, 1 - step / steps)))
        if step % (steps // _CHECKS) == 0:
            error = np.abs(predict_all(state.weights, data[:held]) - targets[:held]).mean()
            best = min(best, (error, state.weights), key=lambda entry: entry[0])
    return lambda frames: predict_all(best[1], frames)


def errors(predicted: np.ndarray, true: np.ndarray) -> list[float]:
    """Of HOMO, LUMO and gap, in µEh."""
    misses = predicted - true
    return (1e6 * np.abs(np.column_stack([misses, np.diff(misses)])).mean(axis=0)).tolist()
