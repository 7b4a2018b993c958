"""What a Hamiltonian network, trained without labels, saves on the way to MP2 for ethanol.

It takes about ten CPU minutes, and goes on from cache/ when it is repeated.
"""

import time
from itertools import product

import jax
import numpy as np

import mfjax
from benchmarks.common.measure import CACHE, PUBLIC_DATA, kept, print_table
from mfjax import hamiltonian
from mfjax import multifidelity as mf

FOLDER, THEORY, TARGET = CACHE / "bridge", "hf/def2-svp", "mp2/cc-pvdz"
STEPS, POOL, TARGETS, TESTS = 1500, 512, 192, 48


def train(frames: mfjax.Dataset) -> float:
    start = time.process_time()
    hamiltonian.train(unlabelled=frames, level=THEORY, steps=STEPS, loop=False)[0].save(FOLDER / "net.h5")
    return time.process_time() - start


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    pool, test = (mfjax.read(PUBLIC_DATA / f"rmd17/ethanol_{part}_01.xyz") for part in ("train", "test"))
    training = kept(FOLDER / "training.json", lambda: train(pool))
    options = {"network": FOLDER / "net.h5", "shuffle": False, "workers": 1}
    pool = mfjax.label(
        pool[:POOL], ["network", THEORY, f"{TARGET}:{TARGETS}"], output=FOLDER / "pool.h5", **options
    )
    test = mfjax.label(test[:TESTS], ["network", THEORY, TARGET], output=FOLDER / "test.h5", **options)
    energy = test.labels["energy"].to("kcal/mol")
    print(f"Training took {training:.0f} CPU seconds. Its energies miss {THEORY} by", end=" ")
    print(f"{np.abs(energy.values[:, 0] - energy.values[:, 1]).mean():.2g} kcal/mol.")
    print(
        "Seconds per job:", dict(zip(energy.levels, energy.costs.mean(axis=0).round(3).tolist(), strict=True))
    )

    pool, rows = pool.with_labels("energy", pool.labels["energy"].to("kcal/mol")), []
    for method, cheap in [("krr", None), *product(["delta", "cokriging"], energy.levels[:2])]:
        for count in [24, 48, 96, TARGETS] if cheap is None else [24]:
            levels, sizes = ([cheap, TARGET], [POOL, count]) if cheap else ([TARGET], [count])
            models = [mf.fit(pool, method, levels=levels, sizes=sizes, seed=seed) for seed in range(3)]
            error = np.mean([np.abs(model.predict(test) - energy.values[:, -1]).mean() for model in models])
            cost = np.mean([model.cost for model in models]) + training * (cheap == energy.levels[0])
            each = energy.at([cheap]).costs.mean() if method == "delta" else 0.0
            rows.append([method, cheap or "", count, error, cost, each])
    header = [
        "Method",
        "Cheap level",
        "MP2 labels",
        "MAE (kcal/mol)",
        "CPU seconds, with training",
        "per query",
    ]
    print_table(header, rows)


if __name__ == "__main__":
    main()
