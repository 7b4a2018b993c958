"""The time to solve a set of frames to one criterion, by a trained network and by DFT.

python benchmarks/hamiltonian_solvers.py [ethanol malonaldehyde uracil]

The criterion is the mean residual that the replay network of hamiltonian_scarce.py leaves. Costs per frame
are timed on a sample, after a first frame, with a process on each core: run nothing beside it.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import hamiltonian_data
import hamiltonian_published
import hamiltonian_scarce
import jax
import joblib
import numpy as np
from hamiltonian_runs import Experiment
from measure import print_table

from mfjax import Dataset, Level, dft, hamiltonian
from mfjax.dft.meanfield import mean_field, molecule
from mfjax.hamiltonian.replay import TOLERANCE
from mfjax.labelling.compiled import start_worker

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
    """The same by `dft.scf`, in mixed precision: to that tolerance, or for `cycles`."""
    builds = []
    for row in range(len(frames)):
        mol = molecule(frames, row, level.basis)
        system = dft.System.from_molecule(mol, level, mixed_precision=True)
        limits = {
            "energy_tolerance": np.inf,
            "gradient_tolerance": TOLERANCE * mol.nao,
            "max_cycles": cycles,
        }
        builds.append(int(dft.scf(system, **limits).builds))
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
        joblib.Parallel(cores, initializer=start_worker)(map(joblib.delayed(work), parts)), 0
    )
    return {"seconds": seconds / cores, "fock_builds": builds}


def label_cost(solver: str, frames: Dataset, level: Level) -> dict[str, float]:
    return cost(partial(SOLVERS[solver], level=level), frames)


def compare(name: str) -> list[object]:
    task, level = hamiltonian_data.small_molecule(name), hamiltonian_data.LEVEL
    experiment, minutes, pool = Experiment(name), hamiltonian_scarce.MINUTES[name]["replay"], task.unlabelled
    net = hamiltonian_scarce.network(experiment, task, "replay", minutes)
    records = experiment.kept("replay-history", dict)["records"]
    criterion = min(record["validation"] for record in records if "validation" in record)

    def kept(key: str, solve: Callable[[Dataset], list[int]]) -> dict[str, float]:
        return experiment.kept(f"cost-{key}", lambda: cost(solve, pool))

    pyscf = kept("PySCF", partial(by_pyscf, level=level, criterion=1e-6 * criterion))
    ours = kept("dft.scf", partial(by_jax, level=level, cycles=round(pyscf["fock_builds"]) - 1))
    predicting = kept("network", partial(by_network, net=net))["seconds"]
    training = 60 * minutes + len(task.labelled) * kept("label", partial(by_pyscf, level=level))["seconds"]
    totals = [training + len(pool) * predicting, *(len(pool) * dear["seconds"] for dear in (pyscf, ours))]
    even = [round(training / (dear["seconds"] - predicting)) for dear in (pyscf, ours)]
    return [name, len(pool), criterion, *map(round, totals), *even, *hamiltonian_published.SOLVING[name]]


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("molecules", nargs="*", default=list(hamiltonian_scarce.MINUTES))
    jax.config.update("jax_enable_x64", True)
    ours = ["frames", "criterion (µEh)", "network (s)", "PySCF (s)", "dft.scf (s)"]
    even = ["break-even frames: PySCF", "dft.scf", "published: criterion", "network (s)", "DFT (s)"]
    print_table(["", *ours, *even], map(compare, arguments.parse_args().molecules))


if __name__ == "__main__":
    main()
