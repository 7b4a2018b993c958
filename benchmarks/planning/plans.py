"""Whether plans come true, and what `learn` spends, with stored labels standing in for the jobs.

python -m benchmarks.planning.plans [--rows forecasts recipe stopping] [--sets qm7b benzene h2co bundled]

The paper's recipe is MFML with the Coulomb matrix, Matérn and doubling. Its tuning is free of charge.
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial

import numpy as np

import mfjax
from benchmarks.common import kernel_data
from benchmarks.common.kernel_data import Sets, errors
from benchmarks.common.measure import CACHE, kept, print_table
from mfjax import Dataset
from mfjax import multifidelity as mf
from mfjax.data.offsets import design_of
from mfjax.multifidelity.regression.ordering import depths_of, nested_order

SETS = {
    "qm7b": cache(partial(kernel_data.qm7b, costs=True)),
    "benzene": cache(kernel_data.benzene),
    "h2co": cache(partial(kernel_data.h2co, costs=True)),
    "bundled": cache(kernel_data.bundled),
}
PILOT, BUDGET = 16, 2.0  # a plan's budget is so many times its pilot's cost
RECIPE_LABELS = 128
ASKED = {"h2co": 1e-5, "qm7b": 2.0}  # in the labels' unit
# In hindsight: the target's labels, and the growth to each cheaper level.
FIXED = {"h2co": ((8, 10, 12, 16, 24, 32), (1, 1.5, 2, 3)), "qm7b": ((12, 16, 24, 32), (2, 2.5))}
DRAWS = 3


def stored(pool: Dataset, data: Dataset, jobs: Mapping[str, Sequence[str]]) -> Dataset:
    """`data` with the pool's labels for these jobs."""
    labels = pool.labels[name := pool.property_name()]
    asked = np.transpose([np.isin(pool.ids, jobs.get(level, [])) for level in labels.levels])
    return pool.bare().with_labels(
        name, labels.where(asked | (data.labels[name].mask if data.labels else False))
    )


def mae(model: mf.Model, sets: Sets) -> float:
    return float(errors(model.predict(sets.test, extrapolate=True), sets.test).mean())


def planned(sets: Sets, seed: int) -> list[float]:
    pool, labels = sets.pool, sets.pool.labels[name := sets.pool.property_name()]
    order = nested_order(design_of(pool.numbers), depths_of(labels.mask), np.random.default_rng(seed))
    places = np.argsort(order)[:, None]
    pilot = labels.where(np.broadcast_to(places < PILOT, labels.mask.shape))
    plan = mf.plan(pool.bare().with_labels(name, pilot), budget=BUDGET * np.nansum(pilot.costs), seed=seed)
    asked = places < [list(plan.sizes.values())]
    data = pool.bare().with_labels(name, labels.where(asked))
    if (asked & ~labels.mask).any():  # the bundled set is itself nested, so the rest is computed
        data = mfjax.label(
            data,
            plan={x: np.array(pool.ids)[own].tolist() for x, own in zip(plan.sizes, asked.T, strict=True)},
        )
    outcome = mae(mf.fit(data, levels=plan.levels, seed=seed), sets)
    return [outcome, plan.expected_error, *plan.expected_range, *plan.sizes.values()]


def forecasts(name: str) -> Iterator[list[object]]:
    for seed in range(DRAWS):
        found = kept(CACHE / f"kernels/forecast-{name}-{seed}.json", lambda s=seed: planned(SETS[name](), s))
        yield [name, *found[:4], found[1] / found[0], ":".join(map(str, found[4:]))]


def learned(sets: Sets, seed: int, **limits: float) -> list:
    pool, name = sets.pool, sets.pool.property_name()
    options = {"property": name, "labeller": partial(stored, pool), "seed": seed}
    run = mfjax.learn(pool.bare(), pool.labels[name].levels, **options, **limits)
    return [mae(run.model, sets), run.model.error, run.rounds[-1].seconds, len(run.rounds), run.model.counts]


def recipe(name: str) -> Iterator[list[object]]:
    def papers() -> list[float]:
        options = {"descriptor": "coulomb", "kernel": "matern", "methods": ["mfml"], "sizes": [RECIPE_LABELS]}
        summary = (study := mf.curves(*SETS[name](), **options, draws=5)).summary()
        return summary.loc[summary["baseline"] == study.levels[0], ["mae", "cost"]].iloc[0].tolist()

    for seed in range(DRAWS) if name in ("qm7b", "benzene") else ():
        error, cost = kept(CACHE / f"kernels/recipe-{name}.json", papers)
        run = partial(learned, SETS[name](), seed, budget=cost / 10)
        ours, _, seconds, *rest = kept(CACHE / f"kernels/learn-budget-{name}-{seed}.json", run)
        yield [name, error, ours, seconds / cost, *rest]


def cheapest_fixed(name: str) -> list:
    """The cheapest of `FIXED` whose mean test error over the draws is within the asked one."""
    sets, (targets, growths) = SETS[name](), FIXED[name]
    prices = np.nanmean(sets.pool.labels["energy"].costs, axis=0)
    options = [np.round(n * g ** np.arange(len(prices))[::-1]).astype(int) for n in targets for g in growths]
    for sizes in sorted(options, key=prices.dot):
        found: list[float] = []
        while (
            len(found) < DRAWS
            and sum(found) <= DRAWS * ASKED[name]
            and max(found, default=0) < 1.5 * ASKED[name]
        ):
            found.append(mae(mf.fit(sets.pool, sizes=sizes, seed=len(found)), sets))
        if len(found) == DRAWS and np.mean(found) <= ASKED[name]:
            return [float(prices @ sizes), sizes.tolist()]
    raise SystemExit(f"No fixed sizes reach {ASKED[name]} on {name}. Add larger ones.")


def stopping(name: str) -> Iterator[list[object]]:
    for seed in range(DRAWS) if name in ASKED else ():
        cost, sizes = kept(CACHE / f"kernels/fixed-{name}.json", partial(cheapest_fixed, name))
        run = partial(learned, SETS[name](), seed, error=ASKED[name])
        ours, _, seconds, *rest = kept(CACHE / f"kernels/learn-error-{name}-{seed}.json", run)
        yield [name, ASKED[name], ours / ASKED[name], seconds / cost, *rest, sizes]


PARTS = {
    "forecasts": (forecasts, ["MAE", "expected", "from", "to", "expected / MAE", "labels"]),
    "recipe": (recipe, ["the recipe's MAE", "ours", "our share of its cost", "rounds", "labels"]),
    "stopping": (stopping, ["asked", "MAE / asked", "cost / best fixed", "rounds", "labels", "best fixed"]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--sets", nargs="+", choices=list(SETS), default=list(SETS))
    arguments = parser.parse_args()
    for rows, header in map(PARTS.get, arguments.rows):
        print_table(["", *header], (row for name in arguments.sets for row in rows(name)))
