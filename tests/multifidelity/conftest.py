"""Small molecules with made-up energies at three levels."""

import numpy as np
import pytest
from ase.build import molecule

from mfjax import Dataset, Labels

ATOM_ENERGIES = {1: -0.5, 6: -37.8, 7: -54.6, 8: -75.1, 9: -99.7, 16: -398.1, 17: -460.1}


def _energies(atoms):
    """Total energies in hartree. Each level has its own atomic energies and slightly different bonds."""
    distances = atoms.get_all_distances()[np.tril_indices(len(atoms), -1)]
    free = sum(ATOM_ENERGIES[number] for number in atoms.numbers)
    return [
        scale * free + 0.05 * ((1 - np.exp(-stiffness * (distances - 1))) ** 2 - 1).sum()
        for scale, stiffness in [(0.985, 2.1), (0.997, 2.02), (1, 2)]
    ]


def _forces(atoms):
    """Central differences of `_energies`, as (levels, atoms, 3)."""
    moved, slopes = atoms.copy(), []
    for step in 1e-5 * np.eye(atoms.positions.size).reshape(-1, len(atoms), 3):
        ends = []
        for sign in (-1, 1):
            moved.positions = atoms.positions + sign * step
            ends.append(np.array(_energies(moved)))
        slopes.append((ends[0] - ends[1]) / 2e-5)
    return np.transpose(slopes).reshape(3, -1, 3)


def _sample(names, sizes, seed=0, forces=None):
    """Rattled frames of the molecules in turn, with sizes[f] labels at level f. Each job costs 10^f.

    The first forces[f] labels of level f have forces, if all the molecules are one.
    """
    random, frames = np.random.default_rng(seed), []
    shapes = [molecule(name) for name in names]
    for row in range(sizes[0]):
        atoms = shapes[row % len(names)].copy()
        atoms.positions += random.normal(0, 0.04, atoms.positions.shape)
        frames.append(atoms)
    values = np.where(np.arange(sizes[0])[:, None] < [sizes], [_energies(atoms) for atoms in frames], np.nan)
    if forces:
        known = np.arange(sizes[0])[:, None] < [forces]
        forces = np.where(known[:, :, None, None], [_forces(atoms) for atoms in frames], np.nan)
    labels = Labels.from_array(
        values, ["low", "mid", "high"], unit="hartree", costs=[1, 10, 100], forces=forces
    )
    data = Dataset.from_frames([atoms.numbers for atoms in frames], [atoms.positions for atoms in frames])
    return data.with_labels("energy", labels)


@pytest.fixture(scope="session")
def sample():
    return _sample


@pytest.fixture(scope="session")
def train():
    return _sample(["H2O", "NH3", "H2CO"], (126, 48, 18))


@pytest.fixture(scope="session")
def queries():
    return _sample(["H2O", "NH3", "H2CO"], (60, 60, 60), seed=1)


@pytest.fixture(scope="session")
def model(train):
    from mfjax import multifidelity as mf

    return mf.fit(train)


@pytest.fixture(scope="session")
def relabel():
    def with_values(data, values):
        old = data.labels["energy"]
        return data.with_labels(
            "energy", Labels.from_array(values, old.levels, unit=old.unit, costs=old.costs)
        )

    return with_values


@pytest.fixture(scope="session")
def mae():
    return lambda model, data: np.abs(model.predict(data) - data.labels["energy"].values[:, -1]).mean()
