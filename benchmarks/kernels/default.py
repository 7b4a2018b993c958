"""`mfjax fit` with no options: its error, its error bars, gaps in the labels, and its symmetries.

python -m benchmarks.kernels.default [file draws gaps]
"""

import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import mfjax
from benchmarks.common import kernel_data
from benchmarks.common.kernel_data import errors
from benchmarks.common.measure import CACHE, PUBLIC_DATA, kept, print_table, timed
from mfjax import Dataset
from mfjax import multifidelity as mf

TRAIN, TEST = (PUBLIC_DATA / "qm7b" / name for name in ("train.extxyz", "test.extxyz"))
LEVELS = "mp2_sto3g,mp2_631g,mp2_ccpvdz,ccsdt_sto3g,ccsdt_631g,ccsdt_ccpvdz"
DRAWS = {
    "QM7b": (kernel_data.qm7b, (4096, 2048, 1024, 512, 256, 128)),
    "QM7": (kernel_data.qm7, (1024, 256)),
    "benzene": (kernel_data.benzene, (512, 256, 128)),
}
_NORMAL_90 = 1.645


def file() -> None:
    """Through the command line, in new processes with nothing compiled. This one is timed."""
    with tempfile.TemporaryDirectory() as folder:
        model, table = Path(folder) / "m.h5", Path(folder) / "out.csv"

        def run(*arguments: object) -> None:
            command = ["env", f"JAX_COMPILATION_CACHE_DIR={folder}", sys.executable, "-m", "mfjax"]
            subprocess.run([*command, *map(str, arguments)], check=True)

        fitting = timed(lambda: run("fit", TRAIN, "--levels", LEVELS, "--unit", "kcal/mol", "-o", model))[0]
        predicting = timed(lambda: run("predict", model, TEST, "-o", table))[0]
        found, fitted = pd.read_csv(table), mf.load(model)
    test = mfjax.read(TEST, levels=LEVELS)
    misses = errors(found["prediction"].to_numpy(), test)
    covered = float(np.mean(misses < _NORMAL_90 * found["std"]))
    print_table(
        ["MAE (kcal/mol)", "Covered", "fit (s)", "predict (s)"],
        [[misses.mean(), covered, fitting, predicting]],
    )
    symmetries(fitted, test[:32])


def symmetries(model: mf.Model, frames: Dataset) -> None:
    random = np.random.default_rng(0)
    orders = [random.permutation(count) for count in frames.n_atoms]
    parts = [[part[order] for part in frames.frame(row)] for row, order in enumerate(orders)]
    change = model.predict(Dataset.from_frames(*zip(*parts, strict=True))) - model.predict(frames)
    step = random.normal(0, 1e-4, frames.positions.shape)
    ahead, behind = (
        model.predict(replace(frames, positions=frames.positions + sign * step)) for sign in (1, -1)
    )
    work = 2 * (model.forces(frames) * step).sum(axis=(1, 2))
    miss = np.abs(work - behind + ahead).max() / np.abs(work).mean()
    print(f"Reordered atoms change a prediction by at most {np.abs(change).max():.1e} {model.unit}.")
    print(f"Forces differ from central differences by at most {miss:.1e} of the mean slope.")


def draws() -> None:
    rows = []
    for name, (load, sizes) in DRAWS.items():
        pool, test, _ = load()

        def score(seed: int, pool: Dataset = pool, test: Dataset = test, sizes: tuple = sizes) -> list[float]:
            model = mf.fit(pool, sizes=sizes, seed=seed)
            return [errors(model.predict(test), test).mean()]

        scores = np.array(
            [kept(CACHE / f"kernels/default-{name}-{s}.json", lambda s=s: score(s)) for s in range(3)]
        )
        rows.append([name, sizes, scores[:, 0].std(ddof=1), scores[:, 0].mean()])
    print_table(["", "Labels", "Spread", "MAE"], rows)


def gaps() -> None:
    """Half the labels of every level between the cheapest and the target are removed at random."""
    pool, test, _ = kernel_data.benzene()
    random, rows = np.random.default_rng(0), []
    nested = pool.labels["excitation_1"].where(random.permutation(len(pool))[:, None] < [DRAWS["benzene"][1]])
    cases = {
        "QM7b": [mfjax.read(path, levels=LEVELS) for path in (TRAIN, TEST)],
        "benzene": [pool.with_labels("excitation_1", nested), test],
    }
    for title, (train, test) in cases.items():
        (name, labels), *_ = train.labels.items()
        keep = random.random(labels.mask.shape) < 0.5
        keep[:, [0, -1]] = True
        gappy = train.with_labels(name, labels.where(keep))
        rows.append(
            [
                title,
                *(
                    errors(mf.fit(gappy, m).predict(test, extrapolate=m == "krr"), test).mean()
                    for m in (None, "krr")
                ),
            ]
        )
    print_table(["", "MAE with the gaps", "KRR on the target alone"], rows)


if __name__ == "__main__":
    for case in sys.argv[1:] or ("file", "draws", "gaps"):
        {"file": file, "draws": draws, "gaps": gaps}[case]()
