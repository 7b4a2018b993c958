"""When labels come from `dft.scf` instead of PySCF's own iterations."""

import os
from collections.abc import Sequence
from functools import cache

import jax
import numpy as np
from jaxtyping import Bool
from pyscf import gto

from mfjax import dft
from mfjax.data import Dataset, Level
from mfjax.dft.boundary.meanfield import molecule
from mfjax.errors import MfjaxError
from mfjax.labelling.calculation.properties import Property
from mfjax.runtime.compilations import drop_broken_entries
from mfjax.runtime.memory import free_memory

# Every worker compiles once per formula. Frames × grid points × orbitals must reach this to repay it.
WORK_PER_COMPILATION = 5e7
# Compiled programs stay in each worker's memory.
MOST_FORMULAS = 16

_compiled: set[tuple[dft.Shape, Level, bool]] = set()


def worth_compiling(
    data: Dataset, level: Level, properties: Sequence[Property], workers: int
) -> Bool[np.ndarray, " frames"]:
    """The frames that `dft.scf` would label faster than PySCF, its compilation included."""
    chosen = np.zeros(len(data), bool)
    # Beside excited states the SCF is a small part, and PySCF would have to prepare the molecule again.
    if level.grid_level is None or any(wanted.state for wanted in properties) or not len(data):
        return chosen
    first, formula = data.kinds()
    counts = np.bincount(formula)
    for index in np.argsort(-counts)[:MOST_FORMULAS]:
        try:
            with jax.enable_x64(True):
                shape = dft.Shape.of(molecule(data, int(first[index]), level.basis), level)
        except MfjaxError:  # a functional that only PySCF has
            break
        # PySCF can spill its integrals to disk, and we cannot. The factor covers work space and a margin.
        needed = 6 * shape.integral_bytes
        work = counts[index] * shape.n_points * shape.n_orbitals
        if work >= workers * WORK_PER_COMPILATION and workers * needed < free_memory():
            chosen |= formula == index
    return chosen


@cache  # a Dask worker is asked before every job
def start_worker(threads: int) -> None:
    """Keep a worker's JAX to its own share of the cores, and off the GPU, whose memory it would claim."""
    jax.config.update("jax_platforms", "cpu")
    os.environ["PJRT_NPROC"] = str(threads)
    drop_broken_entries()


def compile_scf(mol: gto.Mole, level: Level, with_forces: bool) -> None:
    """Compile ahead of the job, so that its recorded cost is its own."""
    with jax.enable_x64(True):
        key = dft.Shape.of(mol, level), level, with_forces
        if key not in _compiled:
            solution = dft.scf(system := dft.System.from_molecule(mol, level), max_cycles=1)
            if with_forces:
                dft.forces(system, np.asarray(solution.fock))
            _compiled.add(key)
