from itertools import product

import numpy as np
import pytest

from mfjax import MfjaxError
from mfjax import multifidelity as mf


@pytest.fixture(scope="module")
def pool(sample):
    return sample(["H2O", "NH3", "H2CO"], (126, 126, 126))


@pytest.fixture(scope="module")
def pilot(pool):
    return pool.with_labels("energy", pool.labels["energy"].where(np.arange(126)[:, None] < [[18, 12, 12]]))


def after(pool, pilot, plan):
    asked = np.transpose([np.isin(pool.ids, ids) for ids in plan.jobs.values()])
    assert not (asked & pilot.labels["energy"].mask).any()
    return pool.with_labels("energy", pool.labels["energy"].where(asked | pilot.labels["energy"].mask))


def test_a_plan_spends_its_budget_on_nested_jobs_and_lowers_the_error(pool, pilot, queries, mae):
    plan = mf.plan(pilot, budget=1000)
    labelled = after(pool, pilot, plan)
    mask = labelled.labels["energy"].mask
    counts, sizes = list(plan.counts.values()), list(plan.sizes.values())
    assert mask.sum(axis=0).tolist() == sizes and (mask[:, :-1] >= mask[:, 1:]).all()
    before, model = mf.fit(pilot), mf.fit(labelled)
    assert 880 < model.cost - before.cost == plan.cost <= 1000
    assert mae(model, queries) < 0.5 * mae(before, queries)

    squares = before.surrogate.part_errors**2 * counts * [1 - o.leverage for o in before.surrogate.offsets]
    others = np.array(list(product(range(18, 127), range(12, 127), range(12, 23))))
    allowed = (np.diff(others) <= 0).all(axis=1) & ((others - counts) @ [1, 10, 100] <= plan.cost)
    assert (squares / sizes).sum() < 1.05 * (squares / others[allowed]).sum(axis=1).min()

    cheapest = mf.plan(pilot, error=plan.expected_error)
    assert cheapest.expected_error <= plan.expected_error and 0.9 * plan.cost < cheapest.cost <= plan.cost


def test_a_plan_fills_gaps_first(pilot):
    keep = np.ones((126, 3), bool)
    keep[4, 1] = False
    gappy = pilot.with_labels("energy", pilot.labels["energy"].where(keep))
    assert mf.plan(gappy, budget=10).jobs == {"low": (), "mid": ("4",), "high": ()}
    with pytest.raises(MfjaxError, match="restore nesting alone cost 10 s"):
        mf.plan(gappy, budget=5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either"),
        ({"budget": 1, "error": 1}, "either"),
        ({"budget": -1}, "positive"),
        ({"error": 1e-12}, "Add unlabelled"),
    ],
)
def test_refusals(options, message, pilot):
    with pytest.raises(MfjaxError, match=message):
        mf.plan(pilot, **options)
