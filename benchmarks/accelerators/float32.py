"""What `mfjax.float32()` costs in accuracy: kernel fits, Fock matrices and training."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

import mfjax
from benchmarks.common import hamiltonian_data, kernel_data
from benchmarks.common.measure import print_table
from mfjax import Level, dft, hamiltonian
from mfjax import multifidelity as mf
from mfjax.dft.boundary.meanfield import mean_field, molecule

KERNELS = {
    "QM7b (kcal/mol)": (kernel_data.qm7b, (1024, 512, 512, 256, 256, 128), "local"),
    "benzene (meV)": (kernel_data.benzene, (512, 256, 128), "inverse-distances"),
}
STEPS = 1000


def in_both(work: Callable[[], Any]) -> list:
    results = []
    for mode in (nullcontext, mfjax.float32):
        with mode():
            results.append(work())
    return results


def kernels() -> None:
    rows = []
    for name, (load, sizes, descriptor) in KERNELS.items():
        pool, test, _ = load()
        models = in_both(partial(mf.fit, pool, sizes=sizes, descriptor=descriptor))
        double = kernel_data.errors(models[0].predict(test), test).mean()
        with mfjax.float32():
            single = kernel_data.errors(models[1].predict(test), test).mean()
        rows.append([name, sizes, double, single, *(model.ridge for model in models)])
    print_table(["", "Labels", "MAE: float64", "float32", "Ridge: float64", "float32"], rows)


def fock_matrices() -> None:
    mol, rows = molecule(hamiltonian_data.small_molecule("ethanol").test, 0, "def2-svp"), []
    for method in ("pbe", "b3lyp"):
        solver = mean_field(mol, Level.parse(f"{method}/def2-svp", grid_level=1)).run(conv_tol=1e-11)
        with mfjax.float32():
            system = dft.System.from_pyscf(solver)
            matrices = dft.fock(system, solver.make_rdm1()), (solution := dft.scf(system)).fock
        assert solution.converged
        errors = [np.abs(np.asarray(matrix) - solver.get_fock()).mean() for matrix in matrices]
        rows.append(
            [method, *(1e6 * error for error in (*errors, abs(float(solution.energy) - solver.e_tot)))]
        )
    print_table(["Ethanol, against PySCF (µEh)", "One Fock matrix", "After the SCF", "Its energy"], rows)


def training() -> None:
    water, rows = mfjax.example("water"), []
    for method in hamiltonian.METHODS:
        options = {"level": water.theory[0], "steps": STEPS, "method": method}
        nets = in_both(lambda options=options: hamiltonian.train(None, water[50:150], **options)[0])
        errors = [
            hamiltonian.evaluate(net, water[:50], scf_frames=0)["metrics"]["hamiltonian"] for net in nets
        ]
        rows.append([method, *errors])
    print_table([f"Water, {STEPS} steps without labels", "H (µEh): float64", "float32"], rows)


if __name__ == "__main__":
    kernels()
    fock_matrices()
    training()
