"""A Fock build, the self-consistency gradient and a whole SCF, beside PySCF in the same run.

python -m benchmarks.dft.speed [--molecules ethanol uracil Ac-Ala3-NHMe] [--functionals pbe b3lyp]
                               [--parts fock scf]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from pyscf import lib

from benchmarks.common.dft_molecules import BASIS, ENERGY_TOLERANCE, FILES, GRADIENT_TOLERANCE, load
from benchmarks.common.measure import print_table, timed
from mfjax import Level, dft, hamiltonian

REPEATS = {"ethanol": 7, "uracil": 3}


def medians(jobs: dict[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    """Take turns, so that a slow spell of the machine touches every job alike."""
    seconds = {name: [] for name in jobs}
    for _ in range(repeats):
        for name, job in jobs.items():
            time.sleep(0.15)  # lets the last job's BLAS threads stop spinning
            seconds[name].append(timed(job)[0])
    return {name: statistics.median(values) for name, values in seconds.items()}


def compiled(function: Callable, *arguments: Any) -> tuple[float, Callable]:
    seconds, executable = timed(lambda: jax.jit(function).lower(*arguments).compile())
    return seconds, lambda: executable(*arguments)


def fock_row(name: str, level: Level) -> dict[str, Any]:
    mol = load(name)
    system = dft.System.from_molecule(mol, level)
    direct, stored = dft.mean_field(mol, level), dft.mean_field(mol, level)
    direct.grids = stored.grids.build(with_non0tab=True)
    stored.with_df.build()
    h = stored.get_fock(dm=np.asarray(system.guess))
    # Both sides get the occupied orbitals, as they do inside an SCF.
    occupied = np.asarray(dft.eigh(h, system.overlap)[1][:, : mol.nelectron // 2])
    density = lib.tag_array(
        2 * occupied @ occupied.T, mo_coeff=occupied, mo_occ=np.full(occupied.shape[1], 2.0)
    )
    fock_compile, fock = compiled(dft.fock_from_orbitals, system, jax.device_put(occupied))
    loss = jax.value_and_grad(hamiltonian.self_consistency_loss)
    gradient_compile, gradient = compiled(loss, jax.device_put(h), system)
    potentials = []
    jobs = {
        "stored": lambda: potentials.append(stored.get_veff(mol, density)),
        "fock": fock,
        "gradient": gradient,
    }
    # For a hybrid, PySCF stores the integrals anyway. Otherwise it computes them twice per build.
    if system.functional.exact_exchange is None:
        jobs["direct"] = lambda: direct.get_veff(mol, density)
        jobs["direct"]()  # the first call also factors the metric
    seconds = medians(jobs, REPEATS.get(name, 1))
    with dft.serial_blas():
        seconds["serial"] = medians({"": gradient}, REPEATS.get(name, 1))[""]
    seconds.setdefault("direct", seconds["stored"])
    return {
        "get_veff (s)": seconds["direct"],
        "with stored integrals (s)": seconds["stored"],
        "mfjax (s)": seconds["fock"],
        "speed-up": seconds["direct"] / seconds["fock"],
        "over stored": seconds["stored"] / seconds["fock"],
        "largest difference (Eh)": float(np.abs(system.core + potentials[0] - fock()).max()),
        "loss and gradient (builds)": seconds["gradient"] / seconds["fock"],
        "with serial_blas": seconds["serial"] / seconds["fock"],
        "compile build (s)": fock_compile,
        "compile gradient (s)": gradient_compile,
    }


def scf_row(name: str, level: Level) -> dict[str, Any]:
    results = {}

    def ours(key: str = "mfjax") -> None:
        system = dft.System.from_molecule(load(name), level)
        limits = {"energy_tolerance": ENERGY_TOLERANCE, "gradient_tolerance": GRADIENT_TOLERANCE}
        results[key] = dft.scf(system, inner_loop=key != "plain", **limits)

    def theirs() -> None:
        results["pyscf"] = dft.mean_field(load(name), level).run(conv_tol=ENERGY_TOLERANCE)

    # One cycle compiles everything, and a second such call shows how much of the first was work.
    system = dft.System.from_molecule(load(name), level)
    first, second = (timed(lambda: dft.scf(system, max_cycles=1))[0] for _ in range(2))
    dft.scf(system, max_cycles=1, inner_loop=False)
    system = None
    jobs = {"mfjax": ours, "plain": lambda: ours("plain"), "pyscf": theirs}
    seconds = medians(jobs, 3 if name == "ethanol" else 1)
    solution, solver = results["mfjax"], results["pyscf"]
    assert solution.converged and solver.converged
    return {
        "kernel() (s)": seconds["pyscf"],
        "cycles": solver.cycles,
        "plain DIIS (s)": seconds["plain"],
        "its cycles": int(results["plain"].cycles),
        "mfjax (s)": seconds["mfjax"],
        "cycles + inner steps": f"{solution.cycles} + {solution.inner_steps}",
        "speed-up": seconds["pyscf"] / seconds["mfjax"],
        "over plain DIIS": seconds["plain"] / seconds["mfjax"],
        "energy difference (Eh)": abs(float(solution.energy) - solver.e_tot),
        "compile (s)": first - second,
    }


def main() -> None:
    parts = {"fock": fock_row, "scf": scf_row}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--molecules", nargs="+", choices=list(FILES), default=list(FILES)[:3])
    parser.add_argument("--functionals", nargs="+", default=["pbe", "b3lyp"])
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    for part in options.parts:
        rows = [
            {"molecule": name, "functional": xc, **parts[part](name, Level.parse(f"{xc}/{BASIS}"))}
            for name in options.molecules
            for xc in options.functionals
        ]
        print_table(list(rows[0]), [list(row.values()) for row in rows])


if __name__ == "__main__":
    main()
