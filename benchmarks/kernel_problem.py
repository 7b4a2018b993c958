"""A problem with the shape of the multifidelity paper's: 253 features and five levels that halve in size.

The geometries are 22 atoms of the S22 uracil dimer with random displacements, and the labels are Morse
energies. Neither changes the time or memory of a fit.
"""

import jax
import numpy as np
from ase.collections import s22

from mfjax import multifidelity as mf

jax.config.update("jax_enable_x64", True)

LENGTH_SCALE, RIDGE, N_LEVELS = 150.0, 1e-10, 5


def sizes(n_rows: int) -> tuple[int, ...]:
    return tuple(n_rows >> level for level in range(N_LEVELS))


def sample(n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Coulomb matrices (rows, 253) and centred labels (rows, 5)."""
    atoms = s22["Uracil_dimer_h-bonded"][:22]
    positions = atoms.positions + np.random.default_rng(seed).normal(0, 0.05, (n_rows, 22, 3))
    describe = jax.jit(lambda frames: jax.lax.map(lambda r: mf.coulomb_matrix(atoms.numbers, r), frames))
    i, j = np.nonzero(np.tril(atoms.get_all_distances() < 1.6, -1))
    stretches = np.linalg.norm(positions[:, i] - positions[:, j], axis=-1) - atoms.get_all_distances()[i, j]
    labels = [((1 - np.exp(-(2 - 0.5**level / 4) * stretches)) ** 2).sum(axis=1) for level in range(N_LEVELS)]
    return np.asarray(describe(positions)), np.transpose(labels) - 0.4
