"""`mfjax.label` on ethanol frames, as it runs by default and with PySCF's iterations alone.

Both sides use a process per core and start their own; the default side's time includes its compilation.
"""

import argparse

import numpy as np

import mfjax
from benchmarks.common.measure import PUBLIC_DATA, print_table, timed
from mfjax.labelling.calculation import compiled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=24)
    parser.add_argument("--level", default="pbe/def2-svp")
    options = parser.parse_args()
    frames = mfjax.read(PUBLIC_DATA / "ethanol" / "ethanol_4500.xyz")[: options.frames]

    results = []
    for threshold in (np.inf, compiled.WORK_PER_COMPILATION):
        compiled.WORK_PER_COMPILATION = threshold
        seconds, data = timed(lambda: mfjax.label(frames, options.level, hamiltonian=True))
        results.append((seconds, data.labels["energy"], data.hamiltonians[options.level]))
    peer_seconds, peer_energies, peer_matrices = results[0]
    print_table(
        ["Route", "Wall s", "Speed-up", "CPU s per job", "Largest ΔE (Eh)", "Largest ΔH (Eh)"],
        [
            [
                name,
                seconds,
                peer_seconds / seconds,
                energies.costs.mean(),
                np.abs(energies.values - peer_energies.values).max(),
                np.abs(matrices.values - peer_matrices.values).max(),
            ]
            for name, (seconds, energies, matrices) in zip(["PySCF alone", "default"], results, strict=True)
        ],
    )


if __name__ == "__main__":
    main()
