"""One whole self-consistency step on an unseen ethanol geometry, beside a PySCF SCF at the same level.

python -m benchmarks.dft.training_step [--grid-level 3] [--auxbasis NAME] [--steps 120]
"""

import argparse
import statistics

import jax

import mfjax
from benchmarks.common.dft_molecules import BASIS, ENERGY_TOLERANCE, FILES, load
from benchmarks.common.measure import PUBLIC_DATA, print_table, timed
from mfjax import dft, hamiltonian


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--grid-level", type=int)
    parser.add_argument("--auxbasis")
    parser.add_argument("--steps", type=int, default=120)
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    level = mfjax.Level.parse(f"pbe/{BASIS}", grid_level=options.grid_level, auxbasis=options.auxbasis)

    # With more frames than steps, every step prepares a new geometry and its MINAO Fock matrix.
    frames = mfjax.read(PUBLIC_DATA / FILES["ethanol"])
    assert options.steps < len(frames) // 2
    history = hamiltonian.train(unlabelled=frames, level=level, steps=options.steps, method="paper")[1]
    first, *_, last = (record for record in history.records if record["step"] >= options.steps // 6)
    step = (last["seconds"] - first["seconds"]) / (last["step"] - first["step"])

    solvers = [
        dft.mean_field(load("ethanol", frame), level).set(conv_tol=ENERGY_TOLERANCE) for frame in range(3)
    ]
    scf = statistics.median(timed(solver.kernel)[0] for solver in solvers)
    systems = [
        dft.System.from_molecule(load("ethanol"), level, mixed_precision=mixed) for mixed in (False, True)
    ]
    double, mixed = (dft.fock(system, system.guess) for system in systems)
    print(f"Mixed precision moves the Fock matrix by at most {abs(mixed - double).max():.1e} Eh.")
    print_table(
        ["level", "step (s)", "PySCF SCF (s)", "step / SCF", "set-up and compilation (s)"],
        [[level, step, scf, step / scf, first["seconds"] - step * first["step"]]],
    )


if __name__ == "__main__":
    main()
