"""Water with no labels: the errors on 50 held-out frames before and after training.

python benchmarks/hamiltonian_water.py [--minutes 1.5] [--method replay]
"""

import argparse
from importlib.resources import files

import jax
from measure import print_table

import mfjax
from mfjax import hamiltonian


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=1.5)
    parser.add_argument("--method", choices=hamiltonian.METHODS, default="gradient")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)

    water = mfjax.read(str(files("mfjax.data") / "bundled" / "water.h5"))
    test, frames, level = water[:50], water[50:], water.level("pbe/def2-svp")
    # Training comes first, so that its time includes all of its compilation.
    net, history = hamiltonian.train(
        unlabelled=frames, level=level, minutes=options.minutes, method=options.method
    )
    untrained, _ = hamiltonian.train(unlabelled=frames, level=level, steps=0)
    first = next(record for record in history.records if record["step"] > 0)
    print(history.summary())
    print(f"Preparation and compilation took {first['seconds']:.0f} s.")
    before, after = (hamiltonian.evaluate(n, test, scf_frames=5)["metrics"] for n in (untrained, net))
    print_table(
        ["", *(f"{title} ({unit})" for title, unit in hamiltonian.METRICS.values())],
        [["untrained", *before.values()], [options.method, *after.values()]],
    )
    print(f"The error of H fell {before['hamiltonian'] / after['hamiltonian']:.0f}-fold.")


if __name__ == "__main__":
    main()
