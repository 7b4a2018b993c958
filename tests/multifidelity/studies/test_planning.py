from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from mfjax import MfjaxError
from mfjax import multifidelity as mf
from mfjax.multifidelity.studies.allocation import best_choice
from mfjax.multifidelity.studies.costs import job_costs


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
    sizes = list(plan.sizes.values())
    assert mask.sum(axis=0).tolist() == sizes and (mask[:, :-1] >= mask[:, 1:]).all()
    before, model = mf.fit(pilot), mf.fit(labelled)
    assert 880 < model.cost - before.cost == plan.cost <= 1000
    assert mae(model, queries) < 0.5 * mae(before, queries)

    assert 1 / 3 < plan.expected_error / mae(model, queries) < 3
    assert plan.expected_range[0] < plan.expected_error < plan.expected_range[1]

    cheapest = mf.plan(pilot, error=plan.expected_error)
    assert cheapest.expected_error <= plan.expected_error and 0.9 * plan.cost < cheapest.cost <= plan.cost


@pytest.mark.parametrize("seed", range(4))
def test_the_sizes_are_within_a_hundredth_of_the_best_nested_ones(seed):
    random, sizes = np.random.default_rng(seed), np.arange(8, 60)
    squares = random.uniform(0.1, 1, (3, 1)) * sizes[None] ** -random.uniform(1, 3, (3, 1))
    costs = np.outer([1, 4, 20], sizes - 8.0)
    nested = np.array(
        [rows for rows in product(range(len(sizes)), repeat=3) if rows[0] >= rows[1] >= rows[2]]
    )
    totals, spent = (table[[[0, 1, 2]], nested].sum(axis=1) for table in (squares, costs))
    choice = best_choice(squares, costs, budget=400.0, error=None)
    assert (np.diff(choice) <= 0).all() and costs[range(3), choice].sum() <= 400
    least = squares[range(3), choice].sum()
    assert least**0.5 < 1.01 * totals[spent <= 400].min() ** 0.5
    choice = best_choice(squares, costs, budget=None, error=1.2 * float(least) ** 0.5)
    assert squares[range(3), choice].sum() <= 1.44 * least
    assert costs[range(3), choice].sum() <= 1.1 * spent[totals <= 1.44 * least].min()


def test_a_dear_level_that_tells_nothing_is_dropped_and_a_useful_one_is_not(pilot):
    labels = pilot.labels["energy"]
    assert mf.plan(pilot, budget=1000).dropped == ()
    values = labels.values + [[0, 3e-3, 0]] * np.random.default_rng(0).normal(size=labels.values.shape)
    plan = mf.plan(
        pilot.with_labels("energy", replace(labels, values=values)), budget=1500, costs=[1, 90, 100]
    )
    assert plan.dropped == ("mid",) and not plan.jobs["mid"] and plan.jobs["high"]
    assert "Then fit with the levels low,high" in repr(plan)


def test_a_later_fit_and_plan_leave_out_a_level_that_was_left_behind(sample):
    data = sample(["H2O"], (40, 40, 30))
    labels = replace(data.labels["energy"], levels=("hf/sto-3g", "mp2/cc-pvdz", "ccsd(t)/cc-pvdz"))
    data = data.with_labels("energy", labels.where(np.arange(40)[:, None] < [[16, 40, 30]]))
    assert mf.fit(data, descriptor="inverse-distances").counts == {"mp2/cc-pvdz": 40, "ccsd(t)/cc-pvdz": 30}
    assert "hf/sto-3g" not in mf.plan(data, budget=200, descriptor="inverse-distances").jobs
    with pytest.raises(MfjaxError, match="has more labels"):
        mf.fit(data, levels=labels.levels)


def test_the_frame_least_like_those_with_dear_labels_gets_one_first(sample):
    data = sample(["H2O"], (30, 12, 12))
    data.positions[21] *= 1.15
    plan = mf.plan(data, budget=400, descriptor="inverse-distances")
    assert plan.jobs["high"][0] == "21"


def test_a_larger_molecule_is_reckoned_to_cost_more(sample):
    data = sample(["H2O", "H2CO", "C2H6", "C6H6"], (8, 8, 8))
    sizes = np.tile([5 / 3, 8 / 3, 4, 8], 2)
    truth = sizes[:, None] ** np.array([[0, 2, 4]])
    known = replace(data.labels["energy"], costs=truth).where(np.tile(sizes[:, None] < 8, (1, 3)))
    np.testing.assert_allclose(job_costs(data, known, None), truth, rtol=1e-6)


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
