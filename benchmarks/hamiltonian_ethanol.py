"""Ethanol from 100 labels: the seven metrics on 40 held-out frames, beside the paper's QHNet.

python benchmarks/hamiltonian_ethanol.py [--minutes 3] [--unlabelled] [--method replay]
"""

import argparse

import jax
import numpy as np
from measure import PUBLIC_DATA, peak_gib, print_table

import mfjax
from mfjax import hamiltonian

LEVEL = mfjax.Level.parse("pbe/def2-svp", grid_level=1, auxbasis="def2-universal-jfit")
# Zhang et al., arXiv 2403.09560, on their own labels and test set. They give no density error.
PAPER = {
    "paper, 100 labels": (160.36, 712.54, 99.44, 911.64, 6800.84, 6643.11, 68.3, ""),
    "paper, with self-consistency": (75.65, 285.49, 99.94, 336.97, 1203.60, 1224.86, 61.5, ""),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--unlabelled", action="store_true", help="add the other MD17 frames, without labels")
    parser.add_argument("--method", choices=hamiltonian.METHODS, default="gradient")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)

    stored = np.load(PUBLIC_DATA / "ethanol" / "pbe_def2svp.npz")
    frames = mfjax.Dataset.from_frames(stored["Z"], stored["R"])
    data = frames.with_hamiltonians(LEVEL, mfjax.Matrices.from_list(stored["H"]))
    unlabelled = None
    if options.unlabelled:
        pool = mfjax.read(PUBLIC_DATA / "ethanol" / "ethanol_4500.xyz")
        unlabelled = pool[np.setdiff1d(np.arange(len(pool)), stored["frame"])]

    net, history = hamiltonian.train(data[:100], unlabelled, minutes=options.minutes, method=options.method)
    first = next(record for record in history.records if record["step"] > 0)
    print(history.summary())
    print(
        f"Preparation and compilation took {first['seconds']:.0f} s, and a later step "
        f"{1e3 * (history.seconds - first['seconds']) / history.steps:.0f} ms. "
        f"Peak memory was {peak_gib():.1f} GiB."
    )
    report = hamiltonian.evaluate(net, data[100:])
    print_table(
        ["", *(f"{title} ({unit})" for title, unit in hamiltonian.METRICS.values())],
        [["mfjax", *report["metrics"].values()], *([name, *row] for name, row in PAPER.items())],
    )
    print("SCF from the prediction and from MINAO:", {key: round(x, 2) for key, x in report["scf"].items()})


if __name__ == "__main__":
    main()
