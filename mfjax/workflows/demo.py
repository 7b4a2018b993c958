"""Both halves on the bundled data."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from jaxtyping import Float

from mfjax import hamiltonian, multifidelity
from mfjax.data import example
from mfjax.data.units import unit_factor
from mfjax.dft.meanfield import molecule

UNITS = {"energy": "kcal/mol", "excitation_1": "meV", "excitation_2": "meV", "electronic_dipole": "debye"}
TARGET_SIZES = (12, 24, 48)


@dataclass(frozen=True)
class Score:
    """One model on the test frames.

    `cost` is the CPU seconds of every label that it was fitted, tuned or weighted on. `query_cost` is that of
    the baseline job which each of its predictions needs.
    """

    property: str
    method: str
    target_size: int
    error: float
    cost: float
    query_cost: float


@dataclass(frozen=True)
class WaterRun:
    """Metrics before and after training, and each network's MAE by matrix entry, in hartree."""

    metrics: dict[str, dict[str, Any]]
    errors: dict[str, Float[np.ndarray, "orbitals orbitals"]]
    history: hamiltonian.History


def compare_methods(progress: Callable[[float, str], None]) -> list[Score]:
    """Every method on every property, with twice the labels at each cheaper level."""
    train, validation, test = (example(f"multifidelity_{part}") for part in ("train", "validation", "test"))
    cases = list(product(TARGET_SIZES, UNITS, multifidelity.METHODS))
    scores = []
    for index, (size, name, method) in enumerate(cases):
        progress(index / len(cases), f"{method} for {name}")
        truth = test.labels[name]
        sizes = [size << step for step in reversed(range(len(truth.levels)))]
        model = multifidelity.fit(train, method, property=name, sizes=sizes, validation=validation)
        error = np.abs(model.predict(test) - truth.at([model.target]).values[:, 0]).mean()
        error *= unit_factor(str(truth.unit), UNITS[name])
        query_cost = 0.0 if model.baseline is None else truth.at([model.baseline]).costs.mean()
        assert model.cost is not None
        scores.append(Score(name, method, size, float(error), model.cost, float(query_cost)))
    return scores


def train_water_without_labels(minutes: float, progress: Callable[[float, str], None]) -> WaterRun:
    """Train on the frames that have no label, and test on those that have one."""
    water = example("water")
    (level,) = water.theory
    known = water.hamiltonians[level.name].mask
    test, pool = water[known], water[~known]
    untrained, _ = hamiltonian.train(unlabelled=pool, level=level, steps=0)
    trained, history = hamiltonian.train(unlabelled=pool, level=level, minutes=minutes, progress=progress)
    metrics, errors = {}, {}
    for name, network in {"Untrained": untrained, "Trained": trained}.items():
        metrics[name] = hamiltonian.evaluate(network, test, scf_frames=5)
        misses = [
            network.predict(molecule(test, row, level.basis)) - test.hamiltonians[level.name][row]
            for row in range(len(test))
        ]
        errors[name] = np.abs(misses).mean(axis=0)
    return WaterRun(metrics, errors, history)
