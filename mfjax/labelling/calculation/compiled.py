"""When labels come from `dft.scf` instead of PySCF's own iterations."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import jax
import numpy as np
from pyscf import gto

from mfjax import dft
from mfjax.data import Dataset, Level
from mfjax.dft.boundary.meanfield import molecule
from mfjax.dft.shapes import repaying_shapes
from mfjax.errors import MfjaxError
from mfjax.labelling.calculation.properties import Property
from mfjax.runtime.compilations import drop_broken_entries
from mfjax.runtime.memory import free_memory

# Every worker compiles once per shape. Frames × grid points × orbitals must reach this to repay it.
WORK_PER_COMPILATION = 5e7
_MOST_PADDING = 4  # times a frame's own work: beyond that PySCF is about as fast

_compiled: set[tuple[dft.Shape, Level, bool]] = set()


def compiled_shapes(
    data: Dataset, level: Level, properties: Sequence[Property], workers: int
) -> list[dft.Shape | None]:
    """For each frame that `dft.scf` would label faster than PySCF, compilation included, its padded shape."""
    chosen: list[dft.Shape | None] = [None] * len(data)
    # Beside excited states the SCF is a small part, and PySCF would have to prepare the molecule again.
    if level.grid_level is None or any(wanted.state for wanted in properties) or not len(data):
        return chosen
    firsts, kinds = data.kinds()
    try:
        with jax.enable_x64(True):
            exact = [dft.Shape.of(molecule(data, row, level.basis), level) for row in firsts.tolist()]
    except MfjaxError:  # a functional that only PySCF has
        return chosen
    # PySCF can spill its integrals to disk, and we cannot. The factor covers work space and a margin.
    room = free_memory() / (6 * workers)
    own = {row: exact[kind] for row, kind in enumerate(kinds) if exact[kind].integral_bytes < room}
    members = defaultdict(list)
    for spins in (1, 2):
        rows = [row for row, shape in own.items() if shape.n_spins == spins]
        for row, shape in zip(rows, repaying_shapes([own[row] for row in rows], workers), strict=True):
            if shape.work <= _MOST_PADDING * own[row].work and shape.integral_bytes < room:
                members[shape].append(row)
    for shape, rows in members.items():
        if sum(own[row].n_points * own[row].n_orbitals for row in rows) >= workers * WORK_PER_COMPILATION:
            for row in rows:
                chosen[row] = shape
    return chosen


@cache  # a Dask worker is asked before every job
def start_worker(threads: int) -> None:
    """Keep a worker's JAX to its own share of the cores, and off the GPU, whose memory it would claim."""
    jax.config.update("jax_platforms", "cpu")
    os.environ["PJRT_NPROC"] = str(threads)
    drop_broken_entries()


def compile_scf(mol: gto.Mole, level: Level, shape: dft.Shape, with_forces: bool) -> None:
    """Compile ahead of the job, so that its recorded cost is its own."""
    with jax.enable_x64(True):
        if (key := (shape, level, with_forces)) not in _compiled:
            solution = dft.scf(system := dft.System.from_molecule(mol, level, shape=shape), max_cycles=1)
            if with_forces:
                dft.forces(system, np.asarray(solution.fock))
            _compiled.add(key)
