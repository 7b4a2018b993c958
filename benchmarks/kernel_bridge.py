"""What a Hamiltonian network, trained without labels, saves on the way to MP2 for ethanol.

It takes about ten CPU minutes, and goes on from cache/ when it is repeated.
"""

import time

import jax
import numpy as np
from measure import CACHE, PUBLIC_DATA, kept, print_table

import mfjax
from mfjax import hamiltonian
from mfjax import multifidelity as mf

FOLDER, THEORY, TARGET = CACHE / "bridge", "hf/def2-svp", "mp2/cc-pvdz"
STEPS, POOL, TARGETS, TESTS = 1500, 1024, 192, 48


def train(frames: mfjax.Dataset) -> float:
    start = time.process_time()
    hamiltonian.train(unlabelled=frames, level=THEORY, steps=STEPS)[0].save(FOLDER / "net.h5")
    return time.process_time() - start


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    pool, test = (mfjax.read(PUBLIC_DATA / f"rmd17/ethanol_{part}_01.xyz") for part in ("train", "test"))
    training = kept(FOLDER / "training.json", lambda: train(pool))
    options = {"network": FOLDER / "net.h5", "seed": None, "workers": 1}
    pool = mfjax.label(pool[:POOL], ["network", f"{TARGET}:{TARGETS}"], output=FOLDER / "pool.h5", **options)
    test = mfjax.label(test[:TESTS], ["network", THEORY, TARGET], output=FOLDER / "test.h5", **options)
    energy = test.labels["energy"].to("kcal/mol")
    print(f"Training took {training:.0f} CPU seconds. Its energies miss {THEORY} by", end=" ")
    print(f"{np.abs(energy.values[:, 0] - energy.values[:, 1]).mean():.2g} kcal/mol.")
    print(
        "Seconds per job:", dict(zip(energy.levels, energy.costs.mean(axis=0).round(3).tolist(), strict=True))
    )

    pool = pool.with_labels("energy", pool.labels["energy"].to("kcal/mol"))
    sizes = [(len(pool), count) for count in (12, 24, 48, 96, TARGETS)]
    summary = mf.curves(pool, test, methods=["krr", "delta", "cokriging"], sizes=sizes).summary()
    summary["cost"] += training * (summary["method"] != "krr")
    columns = ["method", "n_target", "mae", "cost", "query_cost"]
    header = ["Method", "MP2 labels", "MAE (kcal/mol)", "CPU seconds, training included", "per prediction"]
    print_table(header, summary.sort_values(["method", "n_target"])[columns].to_numpy().tolist())


if __name__ == "__main__":
    main()
