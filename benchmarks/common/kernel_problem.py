"""A problem with the shape of the multifidelity paper's: 253 features and five levels that halve in size.

The geometries are 22 atoms of the S22 uracil dimer with random displacements, and the labels are Morse
energies. Neither changes the time or memory of a fit.
"""

from typing import Any

import jax
import numpy as np
from ase.collections import s22

from mfjax import Dataset, Labels
from mfjax import multifidelity as mf

jax.config.update("jax_enable_x64", True)

LENGTH_SCALE, RIDGE, N_LEVELS = 150.0, 1e-10, 5


def sizes(n_rows: int) -> tuple[int, ...]:
    return tuple(n_rows >> level for level in range(N_LEVELS))


def frames(n_rows: int, seed: int) -> Dataset:
    """Geometries with centred labels at all five levels."""
    atoms = s22["Uracil_dimer_h-bonded"][:22]
    positions = np.random.default_rng(seed).normal(atoms.positions, 0.05, (n_rows, 22, 3))
    i, j = np.nonzero(np.tril(atoms.get_all_distances() < 1.6, -1))
    stretches = np.linalg.norm(positions[:, i] - positions[:, j], axis=-1) - atoms.get_all_distances()[i, j]
    labels = [((1 - np.exp(-(2 - 0.5**level / 4) * stretches)) ** 2).sum(axis=1) for level in range(N_LEVELS)]
    table = Labels.from_array(np.transpose(labels) - 0.4, list("abcde"))
    return Dataset.from_frames(atoms.numbers, positions).with_labels("energy", table)


def sample(n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The Coulomb matrices (rows, 253) and labels (rows, 5) of `frames`."""
    data = frames(n_rows, seed)
    return mf.DESCRIPTORS["coulomb"].covering(data).describe(data), data.labels["energy"].values


def fit_peer(features: np.ndarray, labels: np.ndarray) -> Any:
    """mfml-4-qc's model of the columns of `labels`, each with half the rows of the one before."""
    from mfml_qc.mfml import ModelMFML

    values, indexes = np.empty((2, labels.shape[1]), object)
    for level, size in enumerate(sizes(len(features))[: labels.shape[1]]):
        values[level], indexes[level] = labels[:size, level], np.column_stack([np.arange(size)] * 2)
    model = ModelMFML(reg=RIDGE, kernel="matern", sigma=LENGTH_SCALE)
    model.train(features, y_trains=values, indexes=indexes)
    return model
