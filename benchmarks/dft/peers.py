"""The Fock build and the SCF of pyscfad or dftax, beside PySCF and mfjax in the same run.

pip install pyscfad dftax
python -m benchmarks.dft.peers {pyscfad,dftax} [--molecules ethanol] [--functionals pbe b3lyp]
"""

import argparse
from collections.abc import Callable
from importlib import import_module
from typing import Any

import jax
import numpy as np

from benchmarks.common.dft_molecules import BASIS, ENERGY_TOLERANCE, FILES, GRADIENT_TOLERANCE, load
from benchmarks.common.measure import median_seconds, peak_gib, print_table, timed
from mfjax import Level, dft

# Each program prepares a new molecule, runs an SCF, and gives its energy and a Fock build at the solution.
Outcome = tuple[float, Callable[[], Any]]


def run_pyscf(name: str, level: Level) -> Outcome:
    solver = dft.mean_field(load(name), level).run(conv_tol=ENERGY_TOLERANCE)
    return solver.e_tot, lambda: solver.get_veff(dm=solver.make_rdm1())


def run_mfjax(name: str, level: Level) -> Outcome:
    system = dft.System.from_molecule(load(name), level)
    solution = dft.scf(system, energy_tolerance=ENERGY_TOLERANCE, gradient_tolerance=GRADIENT_TOLERANCE)
    return float(solution.energy), lambda: dft.fock(system, solution.density)


def pyscfad_molecule(name: str) -> Any:
    mol = import_module("pyscfad.gto").Mole(atom=load(name).atom, basis=BASIS, verbose=0, max_memory=12000)
    mol.build(trace_exp=False, trace_ctr_coeff=False)
    return mol


def pyscfad_solver(mol: Any, level: Level) -> Any:
    solver = import_module("pyscfad.dft").RKS(mol, xc=level.method).density_fit(auxbasis=level.auxbasis)
    solver.conv_tol, solver.grids.level = ENERGY_TOLERANCE, level.grid_level
    solver.second_grids = None  # PySCF 2.15 reads this attribute, and pyscfad 0.3.4 does not set it
    return solver


def run_pyscfad(name: str, level: Level) -> Outcome:
    solver = pyscfad_solver(pyscfad_molecule(name), level)
    return float(solver.kernel()), lambda: solver.get_fock(dm=solver.make_rdm1())


_dftax_fock = jax.jit(lambda system, density: system.energy_and_fock(density)[1])


def run_dftax(name: str, level: Level) -> Outcome:
    dftax, mol = import_module("dftax"), load(name)
    grids = dft.mean_field(mol, level).grids.build()
    functional = import_module("dftax.energy.xc").functional(level.method)
    system = dftax.KS(mol, functional, grid=(grids.coords, grids.weights), coulomb=dftax.df(level.auxbasis))
    guess = np.asarray(dft.minao_density(mol))[None]
    result = dftax.scf(system, e_tol=ENERGY_TOLERANCE, d_tol=GRADIENT_TOLERANCE, guess=guess)
    return float(result.e_tot), lambda: _dftax_fock(system, result.P)


def main() -> None:
    programs = {"PySCF": run_pyscf, "mfjax": run_mfjax, "pyscfad": run_pyscfad, "dftax": run_dftax}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=list(programs)[2:])
    parser.add_argument("--molecules", nargs="+", choices=list(FILES), default=["ethanol"])
    parser.add_argument("--functionals", nargs="+", default=["pbe", "b3lyp"])
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)

    def row(name: str, xc: str, program: str) -> list:
        run, level = programs[program], Level.parse(f"{xc}/{BASIS}")
        first = timed(lambda: run(name, level))[0]
        second, (energy, build) = timed(lambda: run(name, level))
        jax.block_until_ready(build())
        return [name, xc, program, median_seconds(build, 3), second, first, f"{energy:.8f}", peak_gib()]

    print_table(
        [
            "molecule",
            "functional",
            "program",
            "Fock (s)",
            "SCF (s)",
            "first SCF (s)",
            "energy",
            "peak so far (GiB)",
        ],
        (
            row(name, xc, program)
            for name in options.molecules
            for xc in options.functionals
            for program in ("PySCF", "mfjax", options.peer)
        ),
    )


if __name__ == "__main__":
    main()
