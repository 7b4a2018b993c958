"""One calculation: a frame at a level of theory."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np
from ase import units
from pyscf import gto

from mfjax import dft
from mfjax.data import Dataset, Level
from mfjax.data.levels import CORRELATED_METHODS
from mfjax.dft.boundary.meanfield import dipoles, fill_orbitals, mean_field, molecule
from mfjax.dft.gradients import forces_by_pyscf
from mfjax.dft.spin import tilt
from mfjax.errors import MfjaxError
from mfjax.labelling.calculation import tight_binding
from mfjax.labelling.calculation.compiled import compile_scf
from mfjax.labelling.calculation.convergence import ENERGY_TOLERANCE, GRADIENT_TOLERANCE, NotConvergedError
from mfjax.labelling.calculation.correlation import correlate
from mfjax.labelling.calculation.excitations import excitation_energies
from mfjax.labelling.calculation.networks import NetworkFile
from mfjax.labelling.calculation.properties import DIPOLE, ENERGY, FORCES, HAMILTONIAN, SPIN, Property
from mfjax.labelling.calculation.stability import descent, minimise, stabilise

# A converged solver, and its energy's gradient. That moves the grid too, as the stored energy does.
Solved = tuple[Any, Callable[[], np.ndarray]]


@dataclass(frozen=True)
class Job:
    """`frame` is a dataset of one frame, and `row` its place among all. A `shape` asks for `dft.scf`."""

    frame: Dataset
    row: int
    level: Level
    properties: tuple[Property, ...]
    hamiltonian: bool
    forces: bool
    tda: bool
    max_cycles: int
    shape: dft.Shape | None
    network: NetworkFile | None


@dataclass
class Outcome:
    """The converged results of a job, the CPU seconds that each needed, and why any others are missing."""

    row: int
    level: Level
    values: dict[str, Any] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    failure: str | None = None


def run_job(job: Job) -> Outcome:
    """Run `job`. A stage that fails keeps what the stages before it gave."""
    outcome = Outcome(job.row, job.level)
    start = time.process_time()

    def keep(name: str, value: Any) -> None:
        if not np.isfinite(value).all():
            raise NotConvergedError(f"{name} is not finite")
        outcome.values[name], outcome.seconds[name] = value, time.process_time() - start

    try:
        if job.network and job.level.network:
            job.network.prepare(job.frame)
            start = time.process_time()
            keep(ENERGY.name, job.network.energy(job.frame))
            if SPIN in job.properties:
                keep(SPIN.name, 0.0)
            return outcome
        if tight_binding.is_tight_binding(job.level):
            energy, forces = tight_binding.energy_and_forces(job.frame, job.level, job.max_cycles)
            keep(ENERGY.name, energy)
            if SPIN in job.properties:  # both spins have the same orbitals
                keep(SPIN.name, float(job.frame.spins[0] * (job.frame.spins[0] + 2) / 4))
            if job.forces:
                keep(FORCES, forces / units.Bohr)
            return outcome
        mol = molecule(job.frame, 0, job.level.basis)
        solved = None
        if job.shape:
            with suppress(MfjaxError):  # short of memory, where PySCF can use the disk
                compile_scf(mol, job.level, job.shape, job.forces)
                start = time.process_time()
                solved = _converge_compiled(mol, job)
        solver, gradient = solved or _converge(mol, job)
        correlation = 0.0
        if job.level.method in CORRELATED_METHODS and mol.nelectron > 1:
            correlation, gradient = correlate(
                solver, job.level.method, job.max_cycles, with_forces=job.forces
            )
        keep(ENERGY.name, solver.e_tot + correlation)
        if SPIN in job.properties:
            keep(SPIN.name, float(solver.spin_square()[0]) if mol.spin else 0.0)
        if DIPOLE in job.properties:
            density = np.reshape(solver.make_rdm1(), (-1, mol.nao, mol.nao)).sum(axis=0)
            keep(DIPOLE.name, float(np.linalg.norm(dipoles(mol, density)[1])))
        if job.hamiltonian:
            keep(HAMILTONIAN, np.asarray(solver.get_fock()))
        if job.forces:
            keep(FORCES, -gradient() / units.Bohr)
        if excited := [wanted for wanted in job.properties if wanted.state]:
            energies = excitation_energies(solver, max(wanted.state for wanted in excited), job.tda)
            for wanted in excited:
                keep(wanted.name, energies[wanted.state - 1])
    except Exception as error:  # one bad geometry must not end a campaign
        outcome.failure = str(error) if isinstance(error, NotConvergedError) else repr(error)
    return outcome


def _converge_compiled(mol: gto.Mole, job: Job) -> Solved | None:
    """What a job reads of a stable PySCF object, or None if PySCF should try instead."""
    with jax.enable_x64(True):
        system = dft.System.from_molecule(mol, job.level, shape=job.shape)
        solution = jax.device_get(
            dft.scf(
                system,
                energy_tolerance=ENERGY_TOLERANCE,
                gradient_tolerance=GRADIENT_TOLERANCE,
                max_cycles=job.max_cycles,
            )
        )
    if not solution.converged:
        return None
    fock, density = (matrix[..., : mol.nao, : mol.nao] for matrix in (solution.fock, solution.density))
    if descent(fill_orbitals(mean_field(mol, job.level), fock).set(max_cycle=job.max_cycles)) is not None:
        return None

    def gradient() -> np.ndarray:
        with jax.enable_x64(True):
            return -np.asarray(dft.forces(system, solution.fock))[: mol.natm]

    solver = SimpleNamespace(
        e_tot=float(solution.energy),
        make_rdm1=lambda: density,
        get_fock=lambda: fock,
        spin_square=lambda: [solution.spin_squared],
    )
    return solver, gradient


def _converge(mol: gto.Mole, job: Job) -> Solved:
    solver = mean_field(mol, job.level)
    start = fill_orbitals(solver, _first_fock(solver) + tilt(int(mol.nao))).make_rdm1() if mol.spin else None
    solver.run(start, conv_tol=ENERGY_TOLERANCE, conv_tol_grad=GRADIENT_TOLERANCE, max_cycle=job.max_cycles)
    if mol.spin and not solver.converged:  # DIIS drifts along the turn of a half-filled degenerate set
        minimise(solver, solver.mo_coeff)
    if not solver.converged:
        raise NotConvergedError(f"the SCF did not converge in {job.max_cycles} cycles")
    stabilise(solver)
    return solver, lambda: -forces_by_pyscf(solver, np.asarray(solver.get_fock()))


def _first_fock(solver: Any) -> np.ndarray:
    return np.asarray(solver.get_fock(dm=np.stack([dft.minao_density(solver.mol) / 2] * 2)))
