from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mfjax import MfjaxError
from mfjax import multifidelity as mf
from mfjax.multifidelity.studies import draws
from mfjax.multifidelity.studies.splits import paper_split

FIXED = {"descriptor": "bag-of-bonds", "length_scale": 50.0, "ridge": 1e-9}
NAMES = ["H2O", "NH3", "H2CO"]


@pytest.fixture(scope="module")
def validation(sample):
    return sample(NAMES, (30, 30, 30), seed=2)


@pytest.fixture(scope="module")
def study(train, queries, validation):
    return mf.curves(
        train, queries, validation, sizes=[6, 12, (100, 40, 15)], growth=[2, 3], draws=3, **FIXED
    )


def levels_of(row):
    low = ["low", "mid", "high"].index(row.baseline)
    if row.method in ("delta", "hml", "predicted-delta"):
        return [row.baseline, "high"]
    return ["low"] * ("delta" in row.method) + ["low", "mid", "high"][low:]


def check_against_fits(table, data, queries, validation, mae):
    """The first draw is in the order that `fit` takes with the same seed, if that reads the same frames."""
    for row in table[table["draw"] == 0].itertuples():
        sizes, method = (
            list(map(int, row.sizes.split(":"))),
            row.method if row.method in mf.METHODS else "mfml",
        )
        labels = data.labels["energy"].at(levels_of(row))
        kept = labels.where(np.arange(len(data))[:, None] < [sizes])
        model = mf.fit(data.with_labels("energy", kept), method, validation=validation, **FIXED)
        assert row.mae == pytest.approx(mae(model, queries), rel=1e-4), row
        assert row.cost == model.cost


def test_each_point_equals_its_own_fit_and_is_charged_the_same(study, train, queries, validation, mae):
    assert set(study.table["method"]) == {*mf.METHODS, "hml", "predicted-delta"}
    ordered = mf.fit(train, **FIXED).domain.frames.ids
    table = study.table[(study.table["n_target"] > 6) & (study.table["growth"] != 2)]
    check_against_fits(table, train[list(map(int, ordered))], queries, validation, mae)
    assert set(study.table["query_cost"]) == {0, 1, 10}


def test_coefficients_without_a_validation_set_equal_those_of_fit(sample, queries, mae):
    data = sample(NAMES, (120, 60, 30))
    table = mf.curves(data, queries, methods=["o-mfml"], sizes=[30], draws=1, **FIXED).table
    check_against_fits(table[:1], data, queries, None, mae)


def test_sizes_growth_and_baselines(study):
    mfml = study.summary().query("method == 'mfml'")
    assert set(mfml["sizes"]) == {"24:12:6", "54:18:6", "48:24:12", "108:36:12", "100:40:15"} | {
        "12:6",
        "18:6",
        "24:12",
        "36:12",
        "40:15",
    }
    assert (mfml["spread"] > 0).all()


def test_batched_draws_equal_single_ones_with_one_solve_each(study, train, queries, validation, monkeypatch):
    calls, solve = [], draws._solve_draws
    monkeypatch.setattr(draws, "_WORK_PER_BATCH", 1)
    monkeypatch.setattr(draws, "_solve_draws", lambda *arguments: calls.append(1) or solve(*arguments))
    twice = train.with_labels("again", train.labels["energy"])
    held = (part.with_labels("again", part.labels["energy"].to("eV")) for part in (queries, validation))
    table = mf.curves(twice, *held, sizes=[6, 12, (100, 40, 15)], growth=[2, 3], draws=3, **FIXED).table
    assert len(calls) == 3
    np.testing.assert_allclose(table["mae"], np.tile(study.table["mae"], 2), rtol=1e-4)


def test_the_default_holds_out_frames_tunes_and_never_trains_on_a_test_frame(sample):
    data = sample(NAMES, (120, 96, 48))
    study = mf.curves(data, descriptor="bag-of-bonds", kernel="matern", draws=2)
    assert study.composition["test"].sum() == 12 and "36 labels by level" in study.notes[0]
    krr = study.summary().query("method == 'krr'")
    assert krr["mae"].iloc[-1] < 0.5 * krr["mae"].iloc[1]
    assert mf.curves(data, data[:9], methods=["krr"], sizes=[39], draws=1, **FIXED).table["mae"].min() > 1e-5


def test_a_test_set_without_baselines_leaves_out_the_delta_methods(train, queries):
    bare = queries.with_labels("energy", queries.labels["energy"].at(["high"]))
    table = mf.curves(train, bare, methods=["delta", "krr"], sizes=[12], draws=1, **FIXED).table
    assert list(table["method"]) == ["krr"]


def test_labels_that_a_gap_leaves_unused_are_reported(train, queries):
    keep = np.ones((126, 3), bool)
    keep[:5, 1] = False
    gappy = train.with_labels("energy", train.labels["energy"].where(keep))
    study = mf.curves(gappy, queries, methods=["krr"], sizes=[12], draws=1, **FIXED)
    assert study.notes[0].startswith("5 of the pool's 18 labels at high are unused")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": [64]}, "too few for these sizes"),
        ({"sizes": [(10, 20, 5)]}, "10:20:5 must be"),
        ({"growth": 0.5}, "1 or more"),
        ({"costs": [1, 2]}, "one positive cost for each"),
        ({"methods": ["gpr"]}, "Choose from krr"),
        ({"levels": "high,mid,low"}, "cheapest first"),
    ],
)
def test_refusals(options, message, train, queries):
    with pytest.raises(MfjaxError, match=message):
        mf.curves(train, queries, **FIXED | options)


def test_a_test_set_with_another_element_or_unit_is_refused(train, queries, relabel):
    with pytest.raises(MfjaxError, match="frame 1 has an element that the pool lacks"):
        mf.curves(train[::3], queries[:2], **FIXED)
    with pytest.raises(MfjaxError, match=r"The test set.*Check their unit"):
        mf.curves(train, relabel(queries, 27.2 * queries.labels["energy"].values), **FIXED)


def test_costs_break_even_and_recommendation_on_known_curves(study):
    """MFML has the error 8 / √N at 100 s per target label; MFΔML half that error, and 2 s a query."""
    template = study.table.iloc[0].to_dict() | {"baseline": "low", "growth": 2.0}
    rows = [
        template
        | {"method": method, "n_target": n, "mae": scale / n**0.5, "cost": 100.0 * n, "query_cost": query}
        for method, scale, query in [("mfml", 8, 0.0), ("mf-delta", 4, 2.0)]
        for n in (4, 16, 64, 256)
    ]
    known = replace(study, table=pd.DataFrame(rows))
    assert known.break_even(0.8)["predictions"].item() == pytest.approx((100 * 100 - 100 * 25) / 2)
    assert known.break_even()["mae"].item() == 0.5
    for predictions, choice in [
        (10, "compute them all"),
        (3000, "use mf-delta from low with 25 "),
        (4000, "use mfml from low with 100 "),
    ]:
        assert choice in known.recommendation(predictions, error=0.8)[0]
    assert "no curve reaches" in known.recommendation(10, error=0.01)[0]
    assert known.break_even(0.01).empty
    rows[-2]["mae"] = 0.01  # a lucky point, which the next one belies
    assert replace(study, table=pd.DataFrame(rows)).break_even()["mae"].item() == 0.5


def test_the_papers_split():
    pool, validation, test = paper_split(135_000)
    assert pool[:3].tolist() == [73478, 83763, 62776]
    assert (len(pool), len(validation), len(test)) == (54_000, 1_000, 80_000)
