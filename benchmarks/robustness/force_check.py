"""How often the check of forces refuses random draws from sound data, and from data with a fault put in.

python -m benchmarks.robustness.force_check [power alarms]
"""

import sys
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from ase import units

import mfjax
from benchmarks.common.measure import PUBLIC_DATA, print_table
from mfjax import Dataset, MfjaxError
from mfjax.multifidelity.checks.forces import check_forces

SETS = {
    "ethanol": ("rmd17/ethanol_train_01.xyz", "Energy", "eV"),
    "uracil": ("rmd17/uracil_train_01.xyz", "Energy", "eV"),
    "malonaldehyde": ("rmd17/malonaldehyde_train_01.xyz", "Energy", "eV"),
    "ethanol, CCSD(T)": ("ethanol_ccsdt/ethanol_ccsd_t-train.npz", "E", "kcal/mol"),
    "ethanol, MD17": ("formats/md17_ethanol_sgdml.npz", "E", "kcal/mol"),
    "formaldehyde, B3LYP": ("h2co/h2co_B3LYP_cc-pVDZ_4001.npz", "E", "eV"),
    "formaldehyde, MP2": ("h2co/h2co_mp2_avtz_4001.npz", "E", "eV"),
    "formaldehyde, CCSD(T)": ("h2co/h2co_ccsdt_avtz_4001.npz", "E", "eV"),
}
FAULTS = {
    "gradients": lambda forces: -forces,
    "per bohr": lambda forces: forces * units.Bohr,
    "27.2 times": lambda forces: forces * units.Hartree,
    "other frames": lambda forces: np.roll(forces, 1, axis=0),
}


def read(name: str) -> Dataset:
    path, level, unit = SETS[name]
    return mfjax.read(PUBLIC_DATA / path, levels=level, unit=unit, forces=True)


def refusals(data: Dataset, size: int, draws: int, fault: Callable = lambda forces: forces) -> int:
    random, count = np.random.default_rng(size), 0
    for _ in range(draws):
        part = data[random.choice(len(data), size, replace=False)]
        labels = part.labels["energy"]
        try:
            check_forces(part.bare(), replace(labels, forces=fault(labels.forces)))
        except MfjaxError:
            count += 1
    return count


def power(draws: int = 50) -> None:
    for name in ("ethanol", "uracil"):
        data = read(name)
        rows = (
            [size, *(f"{refusals(data, size, draws, fault) / draws:.0%}" for fault in FAULTS.values())]
            for size in (5, 10, 15, 20, 30)
        )
        print_table([f"Frames of {name}", *FAULTS], rows)


def alarms() -> None:
    draws = dict.fromkeys((3, 4, 5, 6, 8, 10), 75) | {15: 25, 20: 20, 32: 15, 50: 4, 64: 10, 1000: 1}
    for name in SETS:
        data = read(name)
        refused = sum(refusals(data, size, count) for size, count in draws.items())
        print(
            f"{name}: {refused} of {sum(draws.values())} sound draws of 3 to 1,000 frames refused", flush=True
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["power", "alarms"]:
        {"power": power, "alarms": alarms}[part]()
