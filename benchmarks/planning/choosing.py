"""Which frames should get the dear labels: any, those of the largest variance, or by a cheap level's error.

python -m benchmarks.planning.choosing [qm7b benzene h2co]

The last is LFaB, of Vinod and Zaspel (arXiv 2508.15577). The score is the MAE on the validation frames.
"""

import sys
from functools import partial

import numpy as np

from benchmarks.common import kernel_data
from benchmarks.common.measure import CACHE, kept, print_table
from mfjax import multifidelity as mf
from mfjax.data.offsets import design_of, less_offsets
from mfjax.multifidelity.regression.covariances import covariances
from mfjax.multifidelity.regression.ordering import nested_order

SETS = {"qm7b": kernel_data.qm7b, "benzene": kernel_data.benzene, "h2co": kernel_data.h2co}
WAYS = ("random", "variance", "cheap error")
CHEAP, PILOT, DRAWS = 384, 16, 3
GROWTH = 2 ** np.arange(6)[::-1] ** 0.5  # labels of the last six levels, over the target's
TARGET = 32


def ordered(gram: np.ndarray, cheap: np.ndarray, way: str, count: int) -> np.ndarray:
    """The pilot, and then one frame at a time, each by what the kernel leaves after those before it."""
    left, misses, order = gram.copy(), cheap.copy(), []
    for place in range(count):
        scores = {"variance": np.diag(left), "cheap error": np.abs(misses)}.get(way, -np.arange(len(gram)))
        row = (
            place
            if place < PILOT
            else int(np.where(np.isin(range(len(gram)), order), -np.inf, scores).argmax())
        )
        order.append(row)
        misses, left = (
            misses - left[row] * misses[row] / left[row, row],
            left - np.outer(left[row], left[row]) / left[row, row],
        )
    return np.concatenate([order, np.setdiff1d(range(len(gram)), order)])


def draw(name: str, seed: int) -> list[float]:
    pool, _, validation = SETS[name]()
    pool = pool[
        nested_order(design_of(pool.numbers), np.ones(len(pool), int), np.random.default_rng(seed))[:CHEAP]
    ]
    labels = pool.labels[quantity := pool.property_name()]
    sizes = np.r_[CHEAP, TARGET * GROWTH[1 - len(labels.levels) :]].astype(int)

    def fitted(order: np.ndarray) -> mf.Model:
        return mf.fit(pool.with_labels(quantity, labels.where(np.argsort(order)[:, None] < sizes[None])))

    first = fitted(np.arange(CHEAP))
    setting, features = first.surrogate.expansions[0].setting, first.rows.descriptor.describe(pool)
    gram = covariances(first.rows.family.lift(setting.kernel), features, features) + setting.ridge * np.eye(
        CHEAP
    )
    cheap = less_offsets(design_of(pool.numbers), labels.values)[:, 0]
    models = [first, *(fitted(ordered(gram, cheap, way, sizes[1])) for way in WAYS[1:])]
    found = [
        kernel_data.errors(model.predict(validation, extrapolate=True), validation).mean() for model in models
    ]
    return [*found, *(model.error for model in models)]


def row(name: str) -> list[object]:
    found = np.mean(
        [kept(CACHE / f"kernels/choosing-{name}-{s}.json", partial(draw, name, s)) for s in range(DRAWS)],
        axis=0,
    )
    return [name, found[0], *(found[1:3] / found[0]), *(found[3:] / found[:3])]


if __name__ == "__main__":
    header = [
        "",
        "MAE at random",
        *(f"{way} over that" for way in WAYS[1:]),
        *(f"error / MAE, {way}" for way in WAYS),
    ]
    print_table(header, map(row, sys.argv[1:] or SETS))
