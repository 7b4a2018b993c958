"""The defaults and `plan`, at a fifth of the data cost of the paper's recipe, pilot included.

python -m benchmarks.kernels.plan [qm7b benzene bundled]

The recipe is the Coulomb matrix, Matérn and doubling. Its width and ridge are tuned for it, free of charge.
"""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.common import kernel_data
from benchmarks.common.kernel_data import Sets, errors
from benchmarks.common.measure import CACHE, kept, print_table
from mfjax import multifidelity as mf
from mfjax.data.offsets import design_of
from mfjax.multifidelity.regression.ordering import depths_of, nested_order

# The sets, the recipe's target labels, and the pilot's frames.
CASES = {
    "qm7b": (partial(kernel_data.qm7b, costs=True), 128, 16),
    "benzene": (kernel_data.benzene, 128, 16),
    "bundled": (kernel_data.bundled, 48, 12),
}
DRAWS = 5


def planned(sets: Sets, name: str, pilot_size: int, budget: float, seed: int) -> list[float]:
    """The test MAE, the expected one, the cost of all labels, and their counts."""
    pool, labels = sets.pool, sets.pool.labels[name]
    places = np.argsort(
        nested_order(design_of(pool.numbers), depths_of(labels.mask), np.random.default_rng(seed))
    )
    pilot = labels.where(np.broadcast_to(places[:, None] < pilot_size, labels.mask.shape))
    plan = mf.plan(
        pool.with_labels(name, pilot), property=name, budget=budget - np.nansum(pilot.costs), seed=seed
    )
    asked = np.transpose([np.isin(pool.ids, ids) for ids in plan.jobs.values()]) | pilot.mask
    if (asked & ~labels.mask).any():  # the bundled set is itself nested, so its own frames stand in
        asked = places[:, None] < [list(plan.sizes.values())]
    model = mf.fit(pool.with_labels(name, labels.where(asked)), property=name, seed=seed)
    error = errors(model.predict(sets.test), sets.test, name).mean()
    return [error, plan.expected_error, model.cost, *model.counts.values()]


def compare(case: str) -> Iterator[list[object]]:
    load, size, pilot = CASES[case]
    sets, methods = load(), ["mfml", "o-mfml"][: 1 if case == "bundled" else 2]
    print(
        f"{case}: CPU seconds of a job by level",
        np.nanmean(sets.pool.labels[sets.pool.property_name()].costs, axis=0).round(2),
        file=sys.stderr,
    )
    study = mf.curves(
        *sets, descriptor="coulomb", kernel="matern", methods=methods, sizes=[size], draws=DRAWS
    )
    summary = study.summary()
    for row in summary[summary["baseline"] == study.levels[0]].itertuples():
        run = partial(planned, sets, row.property, pilot, row.cost / 5)
        stem = f"kernels/plan-{case}-{row.property}-{row.method}"
        scores = np.array([kept(CACHE / f"{stem}-{s}.json", partial(run, s)) for s in range(DRAWS)])
        error, expected, cost, *counts = scores.mean(axis=0)
        title, sizes = f"{case}, {row.property} ({row.unit})", ":".join(f"{n:.0f}" for n in counts)
        yield [title, row.method, row.mae, error, scores[:, 0].std(ddof=1), expected, cost / row.cost, sizes]


if __name__ == "__main__":
    header = ["", "Recipe", "Its MAE", "Ours", "Spread", "Expected", "Share of its cost", "Mean labels"]
    print_table(header, (row for case in sys.argv[1:] or CASES for row in compare(case)))
