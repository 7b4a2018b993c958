"""The time to solve a set of frames by PySCF, `dft.scf` or a trained network, with a process on each core."""

import time
from collections.abc import Callable
from functools import partial

import jax
import joblib
import numpy as np

from benchmarks.common.hamiltonian_runs import Experiment
from benchmarks.common.measure import print_table
from benchmarks.hamiltonian import published
from mfjax import Dataset, Level, dft, hamiltonian
from mfjax.dft.boundary.meanfield import mean_field, molecule
from mfjax.hamiltonian.inputs.refinement import SCF_GRADIENT
from mfjax.labelling.calculation.compiled import start_worker

Solved = list[tuple[np.ndarray, int]]  # each frame's Fock matrix and Fock builds
Solve = Callable[[Dataset], Solved]


def by_pyscf(frames: Dataset, level: Level, criterion: float | None = None) -> Solved:
    """To about 2 µEh, or to a mean residual in hartree. The build after convergence is left out."""
    found = []
    for row in range(len(frames)):
        solver, last = mean_field(molecule(frames, row, level.basis), level), {}
        solver.set(conv_check=False, conv_tol=np.inf, conv_tol_grad=SCF_GRADIENT * solver.mol.nao)
        if criterion is not None:
            solver.check_convergence = lambda now: np.abs(now["fock"] - now["fock_last"]).mean() <= criterion
        solver.run(callback=last.update)
        found.append((last["fock"], solver.cycles + 1))
    return found


def by_jax(frames: Dataset, level: Level, cycles: int = 100) -> Solved:
    """The same at our fastest, in mixed precision: to that tolerance, or for `cycles`."""
    found = []
    for row in range(len(frames)):
        mol = molecule(frames, row, level.basis)
        system = dft.System.from_molecule(mol, level, mixed_precision=True)
        gradient = SCF_GRADIENT * mol.nao
        solution = dft.scf(system, energy_tolerance=np.inf, gradient_tolerance=gradient, max_cycles=cycles)
        found.append((np.asarray(solution.fock), int(solution.builds)))
    return found


def by_network(frames: Dataset, net: hamiltonian.Network) -> Solved:
    matrices = hamiltonian.predict(net, frames, refine=0).hamiltonians[hamiltonian.predicted_name(net.level)]
    return [(matrices[row], 1) for row in range(len(frames))]


def on_all_cores(
    solve: Solve, frames: Dataset, *, warm: bool = False
) -> tuple[list[np.ndarray], dict[str, float]]:
    """The Fock matrices, and the wall seconds and builds per frame. If `warm`, compilation is left out."""

    def work(part: Dataset) -> tuple[float, Solved]:
        with jax.enable_x64(True):
            if warm:
                solve(part[:1])
            start = time.perf_counter()
            solved = solve(part)
            return time.perf_counter() - start, solved

    cores = joblib.cpu_count()
    parts = (frames.bare()[rows] for rows in np.array_split(np.arange(len(frames)), cores))
    pool = joblib.Parallel(cores, initializer=partial(start_worker, 1))
    seconds, solved = zip(*pool(map(joblib.delayed(work), parts)), strict=True)
    matrices, builds = zip(*(pair for part in solved for pair in part), strict=True)
    return list(matrices), {"seconds": np.mean(seconds) / len(frames), "fock_builds": np.mean(builds)}


def compare(
    experiment: Experiment, pool: Dataset, net: hamiltonian.Network, training: float, criterion: float
) -> None:
    """`criterion` is the mean residual in µEh that `net` leaves after `training` seconds."""
    sample = pool[: 2 * joblib.cpu_count()]

    def solve(solver: Solve, *, warm: bool = True) -> tuple[list[np.ndarray], dict[str, float]]:
        return on_all_cores(solver, sample, warm=warm)

    def measure() -> list[float]:
        exact, cycles = solve(partial(by_jax, level=net.level), warm=False)[0], 1
        while True:
            matrices, ours = solve(partial(by_jax, level=net.level, cycles=cycles))
            if 1e6 * np.abs(np.subtract(matrices, exact)).mean() <= criterion:
                break
            cycles += 1
        pyscf = solve(partial(by_pyscf, level=net.level, criterion=1e-6 * criterion), warm=False)[1]
        return [cost["seconds"] for cost in (solve(partial(by_network, net=net))[1], pyscf, ours)]

    predicting, *solving = experiment.kept("solving", measure)
    totals = [training + len(pool) * predicting, *(len(pool) * each for each in solving)]
    even = [round(training / (each - predicting)) if each > predicting else "never" for each in solving]
    header = ["frames", "criterion (µEh)", "network (s)", "PySCF (s)", "dft.scf (s)"]
    rows = [[len(pool), criterion, *map(round, totals), *even], ["published", *published.SOLVING]]
    print_table([*header, "break-even frames: PySCF", "dft.scf"], rows)
