"""`mfjax.label` on ethanol frames, against the same jobs with PySCF's iterations alone.

Both sides use a process per core and start their own; the default side's time includes its compilation.
"""

import argparse

import joblib
import numpy as np

import mfjax
from benchmarks.common.measure import PUBLIC_DATA, print_table, timed
from mfjax import Dataset, Level, Matrices
from mfjax.labelling.calculation.job import Job
from mfjax.labelling.calculation.properties import ENERGY, HAMILTONIAN
from mfjax.labelling.pool import run_jobs

Results = tuple[np.ndarray, np.ndarray, Matrices]  # energies, CPU seconds and Fock matrices


def by_default(frames: Dataset, level: str) -> Results:
    data = mfjax.label(frames, level, hamiltonian=True)
    energies = data.labels["energy"]
    return energies.values[:, 0], energies.costs[:, 0], data.hamiltonians[level]


def by_pyscf(frames: Dataset, level: str) -> Results:
    """The jobs that `label` makes when compiling would not pay, on the same pool."""
    options = {
        "hamiltonian": True,
        "forces": False,
        "tda": True,
        "max_cycles": 100,
        "shape": None,
        "network": None,
    }
    jobs = [
        Job(frames[row : row + 1], row, Level.parse(level), (ENERGY,), **options)
        for row in range(len(frames))
    ]
    outcomes = sorted(run_jobs(jobs, min(joblib.cpu_count(), len(jobs)), None), key=lambda done: done.row)
    return (
        np.array([done.values[ENERGY.name] for done in outcomes]),
        np.array([done.seconds[ENERGY.name] for done in outcomes]),
        Matrices.from_list([done.values[HAMILTONIAN] for done in outcomes]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=24)
    parser.add_argument("--level", default="pbe/def2-svp")
    options = parser.parse_args()
    frames = mfjax.read(PUBLIC_DATA / "ethanol" / "ethanol_4500.xyz")[: options.frames].bare()

    routes = {
        "PySCF alone": timed(lambda: by_pyscf(frames, options.level)),
        "default": timed(lambda: by_default(frames, options.level)),
    }
    peer_seconds, (peer_energies, _, peer_matrices) = routes["PySCF alone"]
    print_table(
        ["Route", "Wall s", "Speed-up", "CPU s per job", "Largest ΔE (Eh)", "Largest ΔH (Eh)"],
        [
            [
                name,
                seconds,
                peer_seconds / seconds,
                costs.mean(),
                np.abs(energies - peer_energies).max(),
                np.abs(matrices.values - peer_matrices.values).max(),
            ]
            for name, (seconds, (energies, costs, matrices)) in routes.items()
        ],
    )


if __name__ == "__main__":
    main()
