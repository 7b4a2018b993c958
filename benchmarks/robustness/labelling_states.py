"""Whether `mfjax.label` gives the state that was asked for, and what making sure of it costs.

g2: every closed-shell G2 molecule of up to six heavy atoms, against full diagonalisations at HF/STO-3G.
margin: the cheap evidence beside the whole orbital Hessian, on stretched, twisted and diradical molecules.
cost: the CPU seconds of the checks beside those of the whole job, on rMD17's ethanol.
"""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import ase.build
import numpy as np
from ase import Atoms
from ase.collections import g2
from pyscf import tdscf
from threadpoolctl import threadpool_limits

import mfjax
from benchmarks.common.measure import PUBLIC_DATA, print_table
from mfjax import Level
from mfjax.data.readers.reading import as_dataset
from mfjax.dft.boundary.meanfield import fill_orbitals, mean_field, molecule
from mfjax.labelling.calculation.frontier import frontier_modes, orbital_gaps
from mfjax.labelling.calculation.stability import FLAT, SURELY_STABLE, softest_mode, stabilise

STATES = ["excitation_1", "excitation_2", "excitation_3"]


def dense(solver: Any) -> tuple[np.ndarray, np.ndarray]:
    """PySCF's whole A and B matrices."""
    a, b = tdscf.TDA(solver).get_ab()
    size = a.shape[0] * a.shape[1]
    return a.reshape(size, size), b.reshape(size, size)


def g2_states() -> None:
    level, results = Level.parse("hf/sto-3g", auxbasis="none"), {True: [], False: []}
    for name in g2.names:
        atoms = g2[name]
        if atoms.get_initial_magnetic_moments().any() or (atoms.numbers > 1).sum() > 6:
            continue
        frames = mfjax.Dataset.from_frames([atoms.numbers], [atoms.positions], ids=[name])
        mol = molecule(frames, 0, level.basis)
        states = STATES[: mol.nelectron // 2 * (mol.nao - mol.nelectron // 2)]
        for tda, rows in results.items():
            options = {"properties": states, "tda": tda, "hamiltonian": True, "auxbasis": "none"}
            data = mfjax.label(frames, level.name, workers=1, **options)
            a, b = dense(fill_orbitals(mean_field(mol, level), data.hamiltonians[level.name][0]))
            roots = np.linalg.eigvalsh(a) if tda else np.sort(np.linalg.eigvals((a - b) @ (a + b)).real)
            exact = roots if tda else np.sqrt(np.where(roots > 0, roots, np.nan))
            if np.isnan(exact[0]) and not data.labels[states[0]].mask.any():
                print(f"{name} has an imaginary root, and got no label.")
                continue
            errors = [data.labels[state].values[0, 0] - exact[i] for i, state in enumerate(states)]
            rows.append((np.abs(errors).max(), np.linalg.eigvalsh(a + b)[0]))
    table = []
    for tda, rows in results.items():
        errors, curvatures = np.transpose(rows)
        counts = len(rows), (errors < 1e-5).sum(), errors.max(), (curvatures > 0).sum(), curvatures.min()
        table.append(["TDA" if tda else "full", *counts])
    print_table(["Response", "Molecules", "Equal", "Largest error (Eh)", "Stable", "Least A + B (Eh)"], table)


def hard_molecules() -> Iterator[tuple[str, Atoms]]:
    for name in ("H2", "LiH", "LiF", "HF", "F2", "N2", "CO", "H2O", "CO2", "C2H2", "H2CO", "O3", "CH2_s1A1d"):
        for scale in (1.0, 1.25, 1.5, 1.75, 2.0, 2.5):
            atoms = ase.build.molecule(name)
            atoms.positions *= scale
            yield f"{name} x {scale}", atoms
    for angle in (0, 45, 70, 85, 89, 90):
        atoms = ase.build.molecule("C2H4")
        atoms.rotate_dihedral(2, 0, 1, 4, angle, indices=[4, 5])
        yield f"C2H4 twisted by {angle}", atoms
    for angle in (120, 140, 160, 180):
        atoms = ase.build.molecule("CH2_s1A1d")
        atoms.set_angle(1, 0, 2, angle)
        yield f"CH2 at {angle}", atoms
    for formula, length in {
        "C2": 1.2425,
        "BN": 1.28,
        "BeO": 1.33,
        "O2": 1.21,
        "NH": 1.04,
        "B2": 1.59,
    }.items():
        yield formula, Atoms(formula, [[0, 0, 0], [0, 0, length]])
    yield "square H4", Atoms("H4", [[0, 0, 0], [1.2, 0, 0], [1.2, 1.2, 0], [0, 1.2, 0]])


def margin(levels: list[str]) -> None:
    table = []
    for name in levels:
        level, rows, failures = Level.parse(name, grid_level=1), [], []
        for title, atoms in hard_molecules():
            atoms.set_initial_magnetic_moments(None)
            solver = mean_field(molecule(as_dataset(atoms), 0, level.basis), level)
            if not solver.run(conv_tol=1e-10, conv_tol_grad=1e-6, max_cycle=100).converged:
                continue
            evidence = orbital_gaps(solver).min(), frontier_modes(solver, 1, sign=1)[0][0]
            before = after = least_curvature(solver)
            found = softest_mode(solver)[0] < -FLAT
            if found:
                try:
                    stabilise(solver)
                    after = least_curvature(solver)
                except RuntimeError:
                    failures.append(title)
            rows.append((*evidence, before, found, after))
        gap, estimate, before, found, after = np.transpose(rows)
        unstable, spared = before < -FLAT, estimate > SURELY_STABLE
        counts = len(rows), unstable.sum(), int(found[unstable].sum()), (after[unstable] > -FLAT).sum()
        extremes = gap[unstable].max(initial=-np.inf), estimate[unstable].max(initial=-np.inf)
        table.append([name, *counts, *extremes, before[spared].min()])
        print(name, "failed to descend:", failures, flush=True)
    header = ["Level", "Converged", "Unstable", "Found", "Made stable", "Their largest gap"]
    print_table([*header, "Their largest estimate", "Least A + B of those spared"], table)


def least_curvature(solver: Any) -> float:
    """The lowest eigenvalue of PySCF's orbital Hessian, built column by column, as A + B."""
    gaps = orbital_gaps(solver)
    occupied, empty = solver.mo_coeff[:, solver.mo_occ > 0], solver.mo_coeff[:, solver.mo_occ == 0]
    half = 2 * np.einsum("pi,qa->iapq", occupied, empty).reshape(gaps.size, len(empty), -1)
    potentials = solver.gen_response(singlet=None, hermi=1)(half + half.transpose(0, 2, 1))
    coupling = (occupied.T @ potentials @ empty).reshape(gaps.size, -1)
    return np.linalg.eigvalsh(np.diag(gaps.ravel()) + coupling)[0]


def cost(levels: list[str], count: int) -> None:
    """Jobs and checks have one thread each, as by default. A second thread's idle spinning would count."""
    frames, table = mfjax.read(PUBLIC_DATA / "rmd17" / "ethanol_train_01.xyz")[:count].bare(), []
    for name in levels:
        level, checks, estimates = Level.parse(name), 0.0, []
        data = mfjax.label(frames, name, hamiltonian=True)
        for row in range(count):
            mol = molecule(frames, row, level.basis)
            start = time.process_time()
            solver = fill_orbitals(mean_field(mol, level), data.hamiltonians[level.name][row])
            if level.grid_level is None:  # PySCF's own iterations have left these integrals behind
                solver.with_df.build()
                start = time.process_time()
            estimates.append(softest_mode(solver)[0])
            checks += time.process_time() - start
        jobs = data.labels["energy"].costs.sum()
        table.append([name, jobs / count, checks / count, 100 * checks / (jobs - checks), min(estimates)])
    print_table(["Level", "CPU s per job", "Of which checks", "Added (%)", "Least estimate (Eh)"], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["g2", "margin", "cost"])
    parser.add_argument("--levels", nargs="+")
    parser.add_argument("--frames", type=int, default=16)
    options = parser.parse_args()
    if options.what == "g2":
        g2_states()
    elif options.what == "margin":
        margin(options.levels or ["hf/sto-3g", "hf/6-31g", "pbe/6-31g", "b3lyp/6-31g"])
    else:
        with threadpool_limits(1):
            cost(options.levels or ["hf/sto-3g", "hf/6-31g", "hf/def2-svp", "pbe/def2-svp"], options.frames)


if __name__ == "__main__":
    main()
