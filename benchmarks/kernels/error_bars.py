"""Whether the default fit's 90% interval holds, near its data and away from it.

python -m benchmarks.kernels.error_bars [CASE ...] [--tuning]

With --tuning it scores validation frames and other seeds, which is what the method was chosen on.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import mfjax
from benchmarks.common import kernel_data
from benchmarks.common.measure import CACHE, PUBLIC_DATA, kept, print_table
from benchmarks.common.tight_binding import cached, dynamics
from mfjax import Dataset
from mfjax import multifidelity as mf
from mfjax.multifidelity.regression.errors.calibration import HALF_WIDTH

Trial = tuple[Dataset, Dataset, dict]  # the training frames, the test frames, and the options of the fit
QM7B_SIZES = (4096, 2048, 1024, 512, 256, 128)
MOLECULES, COPIES, SHAKING = 40, 12, 0.03


def qm7b(tuning: bool) -> Iterator[Trial]:
    sets = kernel_data.qm7b()
    yield sets.pool, sets[1 + tuning], {"sizes": [size // 4**tuning for size in QM7B_SIZES]}


def benzene(tuning: bool, *, shuffled: bool) -> Iterator[Trial]:
    """All 2,000 frames, 1 fs apart, at the target level."""
    pool, test, _ = kernel_data.benzene()
    pool, test = (pool[:1000], pool[1200::4]) if tuning else (pool, test)
    order = np.random.default_rng(0).permutation(len(pool)) if shuffled else slice(None)
    yield pool[order], test, {"method": "krr"}


def rattled(tuning: bool) -> Iterator[Trial]:
    """Shaken copies of some of QM7b's molecules, and one each of 200 others, by GFN2-xTB."""

    def make() -> Dataset:
        random, pool = np.random.default_rng(int(tuning)), kernel_data.qm7b().pool.bare()
        pool = pool[np.isin(pool.numbers, (0, 1, 6, 7, 8)).all(axis=1)]
        rows = random.permutation(len(pool))[: MOLECULES + 200]
        frames = pool[np.r_[rows[:MOLECULES].repeat(COPIES), rows[MOLECULES:]]]
        shifts = random.normal(0, SHAKING, frames.positions.shape) * (frames.numbers > 0)[..., None]
        return mfjax.label(
            Dataset.from_frames(frames.numbers, frames.positions + shifts), "gfn2-xtb", workers=1
        )

    data = cached(f"rattled-{int(tuning)}", make)
    yield data[: MOLECULES * COPIES], data[MOLECULES * COPIES :], {}


def hotter(tuning: bool, *, forces: bool) -> Iterator[Trial]:
    """Ethanol by GFN2-xTB, 20 fs apart: 300 frames at 300 K, or 50 of them with forces, and 200 at 600 K."""

    def make(kelvin: int, count: int) -> Dataset:
        start = PUBLIC_DATA / "rmd17/ethanol_test_01.xyz"
        frames = dynamics(start, count, apart=20, seed=kelvin + tuning, kelvin=kelvin)
        return mfjax.label(frames, "gfn2-xtb", properties="forces", workers=1)

    train, test = (
        cached(f"ethanol-{k}-K-{int(tuning)}", partial(make, k, n)) for k, n in [(300, 300), (600, 200)]
    )
    yield train[::6] if forces else _without_forces(train), test, {}


def few(tuning: bool, *, load: Callable[[], kernel_data.Sets]) -> Iterator[Trial]:
    """32 labels at every level."""
    sets = load()
    levels = len(sets.pool.labels[sets.pool.property_name()].levels)
    for seed in range(6):
        yield sets.pool, sets[1 + tuning][:300], {"sizes": [32] * levels, "seed": seed + 6 * tuning}


def _without_forces(data: Dataset) -> Dataset:
    return data.with_labels("energy", replace(data.labels["energy"], forces=None))


CASES = {
    "QM7b": qm7b,
    "benzene-ordered": partial(benzene, shuffled=False),
    "benzene-shuffled": partial(benzene, shuffled=True),
    "rattled": rattled,
    "hotter": partial(hotter, forces=False),
    "hotter-forces": partial(hotter, forces=True),
    "few-QM7b": partial(few, load=kernel_data.qm7b),
    "few-benzene": partial(few, load=kernel_data.benzene),
    "few-h2co": partial(few, load=kernel_data.h2co),
    "few-bundled": partial(few, load=kernel_data.bundled),
}


def scores(train: Dataset, test: Dataset, options: dict) -> list[float]:
    model = mf.fit(train, **options)
    predictions, std = model.predict(test, return_std=True, extrapolate=True)
    misses = kernel_data.errors(predictions, test)
    found = [*covered(misses, std), misses.mean(), model.error, model.new_error]
    if np.isnan(model.force_error):
        return [*found, np.nan, np.nan]
    truth = test.labels["energy"].forces
    assert truth is not None
    misses = np.abs(model.forces(test, extrapolate=True) - truth[:, -1])
    return [*found, *covered(misses, model.force_std(test, extrapolate=True))]


def covered(misses: np.ndarray, std: np.ndarray) -> list[float]:
    return [100 * float(np.mean(misses < HALF_WIDTH * std)), float(np.median(std) / np.median(misses))]


def row(case: str, tuning: bool) -> list[object]:
    found = np.array(
        [
            scores(*trial)
            if tuning
            else kept(CACHE / f"kernels/bars-{case}-{i}.json", partial(scores, *trial))
            for i, trial in enumerate(CASES[case](tuning))
        ]
    )
    return [case, *found.mean(axis=0).tolist(), f"{found[:, 0].min():.0f} to {found[:, 0].max():.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--tuning", action="store_true")
    options = parser.parse_args()
    header = [
        "",
        "covered (%)",
        "median std / error",
        "MAE",
        "error",
        "new_error",
        "forces: covered",
        "ratio",
    ]
    print_table([*header, "covered by seed"], (row(case, options.tuning) for case in options.cases))
