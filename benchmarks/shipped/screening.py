"""One cold command on 200 different held-out molecules, beside PySCF with a process on each core.

python -m benchmarks.shipped.screening [--level pbe/def2-svp] [--every N]

This one is timed: run nothing beside it. With --every, PySCF solves only one molecule in N, evenly spread
by size. Its time is then scaled up by their number, and the errors are those of that sample.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import joblib
import numpy as np
import pandas as pd

import mfjax
from benchmarks.common import organic_molecules
from benchmarks.common.measure import print_table, timed
from mfjax import Dataset, Level, dft, hamiltonian
from mfjax.data.units import unit_factor

MOLECULES = 200


def molecules() -> Dataset:
    """One frame of each held-out formula of SPICE, and QM9's molecules for the rest."""
    spice = organic_molecules.held_out("spice", 10**6)
    parts = spice[spice.kinds()[0]], organic_molecules.held_out("qm9", MOLECULES)
    numbers, positions = zip(*(part.frame(row) for part in parts for row in range(len(part))), strict=True)
    return Dataset.from_frames(numbers[:MOLECULES], positions[:MOLECULES])


def by_command(frames: Dataset, level: str) -> tuple[float, pd.DataFrame]:
    with tempfile.TemporaryDirectory() as folder:
        mfjax.write(frames, Path(folder, "frames.extxyz"))
        command = [
            sys.executable,
            "-m",
            "mfjax",
            "hamiltonian",
            "predict",
            level,
            "frames.extxyz",
            "-o",
            "out.csv",
        ]
        cold = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path(folder, "compiled"))}
        seconds = timed(lambda: subprocess.run(command, cwd=folder, env=cold, check=True))[0]
        return seconds, pd.read_csv(Path(folder, "out.csv"))


def by_pyscf(frame: Dataset, level: Level) -> tuple[float, float, float, float]:
    """The seconds of `kernel()` at its defaults, the energy, the gap in eV and the dipole."""
    seconds, solver = timed(lambda: dft.mean_field(dft.molecule(frame, 0, level.basis), level).run())
    assert solver.converged
    homo, lumo = solver.mo_energy[solver.mol.nelectron // 2 - 1 :][:2]
    dipole = np.linalg.norm(solver.dip_moment(verbose=0))
    return seconds, solver.e_tot, (lumo - homo) * unit_factor("hartree", "eV"), dipole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--level", choices=hamiltonian.PRETRAINED, default=hamiltonian.PRETRAINED[0])
    parser.add_argument("--every", type=int, default=1)
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    frames, level, cores = molecules(), Level.parse(options.level), joblib.cpu_count()
    shapes = [dft.Shape.of(dft.molecule(frames, row, level.basis), level) for row in range(len(frames))]
    padded = hamiltonian.pretrained(options.level).frames(frames)
    padding = sum(padded.shapes[group].work for group in padded.groups) / sum(shape.work for shape in shapes)
    print(
        f"{frames.n_atoms.min()} to {frames.n_atoms.max()} atoms; {len(set(shapes))} shapes are padded into"
    )
    print(f"{len(padded.shapes)}, which multiplies the work by {padding:.2f}.")

    seconds, table = by_command(frames, options.level)
    sample = np.argsort([shape.work for shape in shapes], kind="stable")[options.every // 2 :: options.every]
    jobs = (joblib.delayed(by_pyscf)(frames[row : row + 1], level) for row in sample.tolist())
    each, *values = np.transpose(joblib.Parallel(cores)(jobs))
    ours = table.loc[sample, ["energy_hartree", "gap_ev", "dipole_debye"]].to_numpy().T
    errors = np.abs(ours - values).mean(axis=1) * [unit_factor("hartree", "kcal/mol"), 1e3, 1e3]
    peer = each.mean() * len(frames) / cores
    print_table(
        ["command (s)", "PySCF (s)", "from", "speed-up", "energy (kcal/mol)", "gap (meV)", "dipole (mD)"],
        [[seconds, peer, len(sample), peer / seconds, *errors]],
    )


if __name__ == "__main__":
    main()
