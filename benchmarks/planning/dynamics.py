"""A potential from one structure by `learn`, and a long run with it. It is timed: run nothing beside it.

python -m benchmarks.planning.dynamics [--molecule CH3COCH3] [--levels gfn2-xtb,pbe/def2-svp] [--budget 600]
"""

import argparse

import jax
import numpy as np
from ase import units
from ase.build import molecule
from ase.md.langevin import Langevin

import mfjax
from benchmarks.common.measure import print_table, timed
from mfjax import multifidelity as mf
from mfjax.data.units import unit_factor

KELVIN, PICOSECONDS, CHECKED = 500, 50, 25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--molecule", default="CH3COCH3", help="its name in ASE's G2 set")
    parser.add_argument("--levels", default="gfn2-xtb,pbe/def2-svp")
    parser.add_argument("--budget", type=float, default=600, help="CPU seconds of labels")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    atoms = molecule(options.molecule)
    seconds, run = timed(lambda: mfjax.learn(atoms, options.levels, dynamics=KELVIN, budget=options.budget))
    print(run, flush=True)

    # The calculator ends the run with a refusal if a bond breaks.
    atoms.calc, positions, random = mf.Calculator(run.model), [], np.random.default_rng(1)
    langevin = Langevin(
        atoms, units.fs, temperature_K=KELVIN, friction=0.01 / units.fs, fixcm=False, rng=random
    )
    for _ in range(CHECKED):
        langevin.run(1000 * PICOSECONDS // CHECKED)
        positions.append(atoms.get_positions())
    frames = mfjax.Dataset.from_frames(atoms.numbers, positions)
    truth = mfjax.label(frames, run.model.target, properties="forces").labels["energy"]
    assert truth.forces is not None
    misses = run.model.predict(frames) - truth.values[:, 0], run.model.forces(frames) - truth.forces[:, 0]
    errors = np.array(
        [[np.abs(miss).mean() for miss in misses], [run.rounds[-1].error, run.rounds[-1].force_error]]
    )
    print_table(
        ["minutes", "energy (meV)", "expected", "forces (meV/Å)", "expected"],
        [[seconds / 60, *(errors.T.ravel() * unit_factor("hartree", "meV"))]],
    )


if __name__ == "__main__":
    main()
