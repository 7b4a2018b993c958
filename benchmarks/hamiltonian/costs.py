"""What a prediction costs and how right it is, beside ways to the same Fock matrix that need no training.

python -m benchmarks.hamiltonian.costs [--rows ethanol uracil]

This one is timed: run nothing beside it. It uses the networks of scarce.py, and trains any that are missing.
Every way starts from a new molecule, and has been compiled on another frame.
"""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from pyscf import gto

from benchmarks.common import hamiltonian_data
from benchmarks.common.dft_molecules import ENERGY_TOLERANCE, GRADIENT_TOLERANCE
from benchmarks.common.hamiltonian_runs import Experiment, parser
from benchmarks.common.measure import print_table, timed
from benchmarks.hamiltonian import scarce
from mfjax import dft
from mfjax.dft.eigenproblem.eigen import orthogonaliser
from mfjax.dft.inner_loop import Loop, cheap_field, settle
from mfjax.hamiltonian import Network

FRAMES = 5


@jax.jit
def on_the_coarse_grid(system: dft.System) -> jax.Array:
    """The baseline, with the change of V_xc taken from the inner loop's grid in the place of a network."""
    baseline = dft.fock(system, system.guess)
    loop = Loop.around(system, baseline - cheap_field(system, system.guess))
    return settle(system, orthogonaliser(system.overlap), loop, baseline, jax.numpy.array(1e-4)).next_trial


def ways(net: Network, untrained: Network) -> dict[str, Callable[[gto.Mole], np.ndarray]]:
    def scf(mol: gto.Mole, network: Network | None = None) -> np.ndarray:
        limits = {"energy_tolerance": ENERGY_TOLERANCE, "gradient_tolerance": GRADIENT_TOLERANCE}
        return dft.scf(dft.System.from_molecule(mol, net.level), network=network, **limits).fock

    def coarse(mol: gto.Mole) -> np.ndarray:
        with dft.serial_blas():
            return np.asarray(on_the_coarse_grid(dft.System.from_molecule(mol, net.level)))

    def pyscf(mol: gto.Mole) -> np.ndarray:
        last = {}
        dft.mean_field(mol, net.level).run(conv_tol=ENERGY_TOLERANCE, callback=last.update)
        return last["fock"]

    return {
        "the loop with an untrained network": lambda mol: untrained.predict(mol, refine=0),
        "the network, refine=0": lambda mol: net.predict(mol, refine=0),
        "the network, checked": net.predict,
        "the loop with a coarse grid and no network": coarse,
        "dft.scf from the network": lambda mol: scf(mol, net),
        "dft.scf": scf,
        "PySCF": pyscf,
    }


def main() -> None:
    options = parser(__doc__, list(scarce.MINUTES)).parse_args()
    for name in options.rows:
        task, experiment = hamiltonian_data.small_molecule(name), Experiment(name, options.minutes)
        net, untrained = (
            scarce.network(experiment, task, row, scarce.MINUTES[name].get(row))
            for row in ("replay", "untrained")
        )
        mols = [dft.molecule(task.test, row, net.level.basis) for row in range(FRAMES + 1)]
        labels, found = [task.test.hamiltonians[net.level.name][row] for row in range(FRAMES)], {}
        for way, solve in ways(net, untrained).items():
            first = timed(partial(solve, mols[-1]))[0]
            seconds, matrices = zip(*(timed(partial(solve, mol)) for mol in mols[:-1]), strict=True)
            found[way] = 1e6 * np.abs(np.subtract(matrices, labels)).mean(), np.median(seconds), first
        rows = [
            [way, error, 1e3 * each, each / found["dft.scf"][1], each / found["PySCF"][1], first]
            for way, (error, each, first) in found.items()
        ]
        print_table([name, "H (µEh)", "time (ms)", "over dft.scf", "over PySCF", "first call (s)"], rows)


if __name__ == "__main__":
    main()
