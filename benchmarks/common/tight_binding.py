"""Frames and labels by GFN2-xTB, where a benchmark needs more than the public sets have. They are kept."""

from collections.abc import Callable
from pathlib import Path

import ase.io
import numpy as np
from ase import units
from ase.md.langevin import Langevin

import mfjax
from benchmarks.common.measure import CACHE
from mfjax import Dataset


def cached(name: str, make: Callable[[], Dataset]) -> Dataset:
    path = CACHE / f"{name}.h5"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        mfjax.write(make(), path)
    return mfjax.read(path)


def dynamics(start: Path, frames: int, *, apart: int, seed: int, kelvin: float = 500) -> Dataset:
    """Langevin dynamics in steps of 1 fs, by default at MD22's temperature. The first 200 fs warm it up."""
    from tblite.ase import TBLite

    read = ase.io.read(start, index=0)
    atoms = ase.Atoms(read.numbers, read.positions, calculator=TBLite(verbosity=0, accuracy=10))
    langevin = Langevin(
        atoms,
        units.fs,
        temperature_K=kelvin,
        friction=0.02 / units.fs,
        fixcm=False,
        rng=np.random.default_rng(seed),
    )
    langevin.run(200)
    positions = []
    for _ in range(frames):
        langevin.run(apart)
        positions.append(atoms.get_positions())
    return Dataset.from_frames(atoms.numbers, positions)
