"""The time to solve a set of frames to one criterion, by a trained network and by DFT.

Costs per frame are timed on a sample, after a first frame, with a process on each core.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax
import joblib
import numpy as np

from benchmarks.common.hamiltonian_runs import Experiment
from benchmarks.common.measure import print_table
from benchmarks.hamiltonian import published
from mfjax import Dataset, Level, dft, hamiltonian
from mfjax.dft.boundary.meanfield import mean_field, molecule
from mfjax.hamiltonian.training.replay import TOLERANCE
from mfjax.labelling.calculation.compiled import start_worker

_FRAMES_PER_CORE = 2


def by_pyscf(frames: Dataset, level: Level, criterion: float | None = None) -> list[int]:
    """The Fock builds of each frame, to the tolerance of replay or to a mean residual in hartree."""
    builds = []
    for row in range(len(frames)):
        solver = mean_field(molecule(frames, row, level.basis), level)
        solver.set(conv_check=False, conv_tol=np.inf, conv_tol_grad=TOLERANCE * solver.mol.nao)
        if criterion is not None:
            solver.check_convergence = lambda last: (
                np.abs(last["fock"] - last["fock_last"]).mean() <= criterion
            )
        builds.append(solver.run().cycles + 1)
    return builds


def by_jax(frames: Dataset, level: Level, cycles: int = 100) -> list[int]:
    """The same by `dft.scf` as replay calls it, in mixed precision: to that tolerance, or for `cycles`."""
    builds = []
    for row in range(len(frames)):
        mol = molecule(frames, row, level.basis)
        system = dft.System.from_molecule(mol, level, mixed_precision=True)
        limits = {
            "energy_tolerance": np.inf,
            "gradient_tolerance": TOLERANCE * mol.nao,
            "max_cycles": cycles,
        }
        builds.append(int(dft.scf(system, inner_loop=False, **limits).builds))
    return builds


def by_network(frames: Dataset, net: hamiltonian.Network) -> list[int]:
    hamiltonian.predict(net, frames)
    return [1] * len(frames)


SOLVERS = {"PySCF": by_pyscf, "dft.scf": by_jax}


def cost(solve: Callable[[Dataset], list[int]], frames: Dataset) -> dict[str, float]:
    """Wall seconds and Fock builds per frame, with all cores at work."""

    def work(part: Dataset) -> tuple[float, float]:
        with jax.enable_x64(True):
            solve(part[:1])
            start = time.perf_counter()
            builds = solve(part)
            return (time.perf_counter() - start) / len(part), float(np.mean(builds))

    cores = joblib.cpu_count()
    parts = (
        replace(frames[rows], hamiltonians={})
        for rows in np.arange(cores * _FRAMES_PER_CORE).reshape(cores, -1)
    )
    seconds, builds = np.mean(
        joblib.Parallel(cores, initializer=partial(start_worker, 1))(map(joblib.delayed(work), parts)), 0
    )
    return {"seconds": seconds / cores, "fock_builds": builds}


def label_cost(solver: str, frames: Dataset, level: Level) -> dict[str, float]:
    return cost(partial(SOLVERS[solver], level=level), frames)


def compare(
    experiment: Experiment, pool: Dataset, net: hamiltonian.Network, training: float, criterion: float
) -> None:
    """`criterion` is the mean residual in µEh that `net` leaves after `training` seconds."""

    def kept(key: str, solve: Callable[[Dataset], list[int]]) -> dict[str, float]:
        return experiment.kept(f"solving-{key}", lambda: cost(solve, pool))

    pyscf = kept("PySCF", partial(by_pyscf, level=net.level, criterion=1e-6 * criterion))
    ours = kept("dft.scf", partial(by_jax, level=net.level, cycles=round(pyscf["fock_builds"]) - 1))
    predicting = kept("network", partial(by_network, net=net))["seconds"]
    totals = [training + len(pool) * predicting, *(len(pool) * dear["seconds"] for dear in (pyscf, ours))]
    even = [round(training / (dear["seconds"] - predicting)) for dear in (pyscf, ours)]
    header = ["frames", "criterion (µEh)", "network (s)", "PySCF (s)", "dft.scf (s)"]
    rows = [[len(pool), criterion, *map(round, totals), *even], ["published", *published.SOLVING]]
    print_table([*header, "break-even frames: PySCF", "dft.scf"], rows)
