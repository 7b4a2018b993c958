"""Both halves on the bundled data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from mfjax import hamiltonian, multifidelity
from mfjax.data import example
from mfjax.dft.boundary.meanfield import molecule

UNITS = {"energy": "kcal/mol", "excitation_1": "meV", "excitation_2": "meV", "electronic_dipole": "debye"}
TARGET_SIZES = (6, 12, 24, 48)


@dataclass(frozen=True)
class WaterRun:
    """Metrics before and after training, and each network's MAE by matrix entry, in hartree."""

    metrics: dict[str, dict[str, Any]]
    errors: dict[str, Float[np.ndarray, "orbitals orbitals"]]
    history: hamiltonian.History


def compare_methods(progress: Callable[[float, str], None]) -> multifidelity.Study:
    """Every method on every property, with twice the labels at each cheaper level."""
    sets = [example(f"multifidelity_{part}") for part in ("train", "test", "validation")]
    for name, unit in UNITS.items():
        sets[0] = sets[0].with_labels(name, sets[0].labels[name].to(unit))
    methods = list(multifidelity.METHODS)
    return multifidelity.curves(
        *sets, properties=list(UNITS), methods=methods, sizes=TARGET_SIZES, progress=progress
    )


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
            network.predict(molecule(test, row, level.basis), refine=0) - test.hamiltonians[level.name][row]
            for row in range(len(test))
        ]
        errors[name] = np.abs(misses).mean(axis=0)
    return WaterRun(metrics, errors, history)
