from dataclasses import replace
from types import SimpleNamespace

import jax
import numpy as np
import psutil
import pytest

import mfjax
from mfjax import Dataset, Labels, Level, MfjaxError
from mfjax import multifidelity as mf
from mfjax.data.composition import formulas_of
from mfjax.multifidelity.core.coefficients import shrink_coefficients
from mfjax.multifidelity.regression.factoring import regress
from mfjax.multifidelity.regression.family import Family, Setting

FIXED = {"descriptor": "bag-of-bonds", "length_scale": 50.0, "ridge": 1e-9}


@pytest.fixture(scope="module")
def validation(sample):
    return sample(["H2O", "NH3", "H2CO"], (30, 30, 30), seed=2)


@pytest.mark.parametrize("method", list(mf.METHODS)[:-1])
def test_equals_the_core_on_labels_less_their_offsets(method, train, validation, queries):
    delta, values = "delta" in method, train.labels["energy"].values
    columns = {"krr": [2], "delta": [0, 2]}.get(method, [0, 1, 2])
    # The three molecules take turns, and each one's offset is the mean of each step between levels.
    steps = np.diff(values[:, columns], axis=1, prepend=0).reshape(-1, 3, len(columns))
    means = np.nanmean(steps, axis=0).cumsum(axis=1)

    def prepare(data):
        features = mf.DESCRIPTORS["bag-of-bonds"].covering(train).describe(data)
        return features, data.labels["energy"].values[:, columns] - np.tile(means, (len(data) // 3, 1))

    sizes, (x, y) = np.array([126, 48, 18])[columns], prepare(queries)
    f = mf.solve(mf.Matern(50.0), *prepare(train), sizes, 1e-9, method=method, validation=prepare(validation))
    expected = (f(x, y[:, 0]) if delta else f(x)) + np.tile(means[:, -1], 20)
    model = mf.fit(train, method, validation=validation, **FIXED)
    np.testing.assert_allclose(model.predict(queries), expected, atol=1e-8, rtol=0)


def test_cokriging_equals_the_core_on_labels_that_have_no_offsets(train, queries, relabel):
    # Co-kriging fits offsets on each level's frames, so each molecule's mean is made zero on all of those.
    values = train.labels["energy"].values.copy()
    for start, stop in [(0, 18), (18, 48), (48, 126)]:
        block = values[start:stop].reshape(-1, 3, 3)
        block -= block.mean(axis=0)
    describe = mf.DESCRIPTORS["bag-of-bonds"].covering(train).describe
    expected, plain = (
        mf.solve(mf.Matern(50.0), describe(train), values, (126, 48, 18), 1e-9, method=name)(
            describe(queries)
        )
        for name in ("cokriging", "mfml")
    )
    found = mf.fit(relabel(train, values), "cokriging", **FIXED).predict(queries)
    # What remains is the degree of freedom that `fit` charges each level for its offset.
    assert np.abs(found - expected).max() < 0.01 * np.abs(plain - expected).max()


@pytest.mark.parametrize("method", list(mf.METHODS)[1:])
def test_cheap_labels_help_with_total_energies_by_default(method, train, queries, mae):
    model = mf.fit(train, method)
    assert mae(model, queries) < 0.6 * mae(mf.fit(train, "krr"), queries)
    assert 0.3 < model.error / mae(model, queries) < 5


def test_the_paper_preset_is_mfml_on_coulomb_matrices_less_their_means(sample):
    data, queries = sample(["H2CO"], (60, 30, 15)), sample(["H2CO"], (9, 9, 9), seed=1)
    values, describe = data.labels["energy"].values, mf.DESCRIPTORS["coulomb"].covering(data).describe
    means = np.nanmean(np.diff(values, axis=1, prepend=0), axis=0).cumsum()
    f = mf.solve(mf.Matern(150.0), describe(data), values - means, (60, 30, 15), 1e-10)
    expected = f(describe(queries)) + means[-1]
    np.testing.assert_allclose(mf.fit(data, preset="paper").predict(queries), expected, atol=1e-7, rtol=0)
    with pytest.raises(MfjaxError, match="none for gap"):
        mf.fit(data.with_labels("gap", data.labels["energy"]), property="gap", preset="paper")


def test_features_of_your_own_are_stored_and_asked_for(train, queries, model, tmp_path):
    describe = mf.DESCRIPTORS["bag-of-bonds"].covering(train).describe
    mf.fit(train, features=describe(train), kernel="matern", **FIXED | {"descriptor": None}).save(
        tmp_path / "m.h5"
    )
    own = mf.load(tmp_path / "m.h5")
    expected = mf.fit(train, **FIXED).predict(queries)
    np.testing.assert_allclose(own.predict(queries, features=describe(queries)), expected, atol=1e-9, rtol=0)
    for fitted, features, message in [
        (own, None, "needs each frame's features"),
        (own, describe(queries)[:, 1:], "must be numbers of shape"),
        (own, describe(queries) * np.nan, "not all finite"),
        (model, describe(queries), "makes its own"),
    ]:
        with pytest.raises(MfjaxError, match=message):
            fitted.predict(queries, features=features)
    with pytest.raises(MfjaxError, match="element that the model has not seen"):
        own.predict(replace(queries[0], numbers=np.array([[16, 1, 1, 0]])), features=describe(queries[0]))


def test_an_intensive_property(train, queries, relabel, mae):
    def gap(data):
        bond = np.linalg.norm(data.positions[:, 0] - data.positions[:, 1], axis=1)
        value = 4 + 3 * (data.n_atoms == 3) + np.sin(3 * bond)
        return relabel(data, np.where(data.labels["energy"].mask, value[:, None] * [[1.2, 1.05, 1]], np.nan))

    model = mf.fit(gap(train))
    assert mae(model, gap(queries)) < 0.5 * model.surrogate.offsets_error < 0.1


def test_tuning_beats_poor_choices_and_keeps_what_is_given(train, queries, model, mae):
    assert mae(model, queries) < 0.5 * mae(mf.fit(train, length_scale=0.01, ridge=1e-9), queries)
    assert mae(model, queries) < 0.5 * mae(mf.fit(train, length_scale=50.0, ridge=1.0), queries)
    half = mf.fit(train, length_scale=20.0)
    assert (half.kernel, half.length_scale, half.record.tuned) == ("gaussian", 20.0, ("ridge",))
    assert mf.fit(train, kernel="gaussian", ridge=1e-7).ridge == 1e-7


def test_noisy_labels_get_a_larger_ridge(train, model, relabel):
    noise = np.random.default_rng(0).normal(0, 1e-3, (len(train), 1))
    assert mf.fit(relabel(train, train.labels["energy"].values + noise)).ridge > 100 * model.ridge


@pytest.mark.parametrize(
    ("method", "counts"),
    [
        ("krr", {"high": 18}),
        ("delta", {"low": 18, "high": 18}),
        ("mfml", {"low": 126, "mid": 48, "high": 18}),
        ("o-mfml", {"low": 126, "mid": 48, "high": 48}),
        ("mf-delta", {"low": 48, "mid": 48, "high": 18}),
        ("o-mf-delta", {"low": 78, "mid": 48, "high": 48}),
        ("cokriging", {"low": 126, "mid": 48, "high": 18}),
    ],
)
def test_every_label_used_is_charged(method, counts, train, validation):
    model = mf.fit(train, method, validation=validation, **FIXED)
    assert model.counts == counts
    assert model.cost == sum({"low": 1, "mid": 10, "high": 100}[level] * n for level, n in counts.items())


def test_draws_cover_the_molecules_and_follow_the_seed(train, queries):
    draws = [mf.fit(train, sizes=(12, 6, 3), seed=seed, **FIXED) for seed in (0, 0, 1)]
    assert draws[0].counts == {"low": 12, "mid": 6, "high": 3}
    assert all(len(set(formulas_of(model.domain.frames[:3]))) == 3 for model in draws)
    np.testing.assert_array_equal(draws[0].predict(queries), draws[1].predict(queries))
    assert draws[0].domain.frames.ids != draws[2].domain.frames.ids


def test_the_error_estimate_allows_for_the_offsets(train):
    # A huge ridge leaves the offsets alone, whose true leave-one-out error is known.
    energies = train.labels["energy"].values[:18, -1].reshape(6, 3)
    errors = energies - (energies.sum(axis=0, keepdims=True) - energies) / 5
    assert mf.fit(train, "krr", **FIXED | {"ridge": 1e9}).error == pytest.approx(np.abs(errors).mean())
    assert "unknown, for lack" in repr(mf.fit(train, sizes=(12, 6, 3), **FIXED))


def test_sweeps_of_hyperparameters_and_labels_compile_nothing(train, queries, relabel, compilations):
    def sweep(width):
        data = relabel(train, width * train.labels["energy"].values)
        options = FIXED | {"length_scale": width, "ridge": 1e-7 / width}
        return mf.fit(data, **options).predict(queries, return_std=True)[0]

    first = sweep(10.0)
    with compilations() as compiled:
        np.testing.assert_allclose(sweep(20), 2 * first, rtol=1e-4)
    assert not compiled
    with compilations() as compiled:
        jax.jit(lambda x: x + 1)(1.0)
    assert compiled


def test_the_order_of_the_frames_does_not_matter(train, queries):
    shuffled = train[np.random.default_rng(0).permutation(len(train))]
    np.testing.assert_allclose(
        mf.fit(shuffled, **FIXED).predict(queries), mf.fit(train, **FIXED).predict(queries), atol=1e-8, rtol=0
    )


@pytest.mark.parametrize("level", [0, 1])
def test_gaps_in_a_cheap_level_waste_no_expensive_label(level, train, queries, relabel, mae):
    values = train.labels["energy"].values.copy()
    values[:48:2, level] = np.nan
    model = mf.fit(relabel(train, values), **FIXED)
    assert model.counts == dict(zip(["low", "mid", "high"], np.isfinite(values).sum(axis=0), strict=True))
    assert mae(model, train[:18]) < 1e-5
    assert mae(model, queries) < 0.7 * mae(mf.fit(train, "krr", **FIXED), queries)


def test_a_frame_listed_once_per_level_is_merged(train, queries):
    rows, levels = np.nonzero(train.labels["energy"].mask)
    values = np.where(levels[:, None] == [[0, 1, 2]], train.labels["energy"].values[rows], np.nan)
    split = Dataset.from_frames(train.numbers[rows], train.positions[rows] + levels[:, None, None])
    model = mf.fit(split.with_labels("energy", Labels.from_array(values, ["low", "mid", "high"])), **FIXED)
    assert model.counts == {"low": 126, "mid": 48, "high": 18}
    assert model.cost is None
    np.testing.assert_allclose(
        model.predict(queries), mf.fit(train, **FIXED).predict(queries), atol=1e-9, rtol=0
    )


def test_duplicates_with_different_labels_are_refused(train, relabel):
    twice = train[[*range(125), 0]]
    values = twice.labels["energy"].values.copy()
    values[-1] += 0.1
    with pytest.raises(MfjaxError, match="one geometry, but the labels"):
        mf.fit(relabel(twice, values))


@pytest.mark.parametrize(
    ("rows", "level", "factor", "method", "message"),
    [
        (4, 2, 0, "mfml", "Frame 4 has the label 0 at high"),
        (100, 0, 27.2114, "mfml", "Frame 100 has the label -1509.65 at low"),
        (slice(100, 103), 0, -10, "mfml", "Frame 100 has the label"),
        (slice(None), 1, 27.2114, "mfml", "one unit"),
        (slice(None), 1, np.nan, "mfml", "mid has no labels"),
        (slice(1, None), 2, np.nan, "krr", "Fewer than two"),
        (3, 0, np.nan, "delta", "Frame 3 lacks the baseline"),
    ],
)
def test_faulty_labels_are_refused(rows, level, factor, method, message, train, relabel):
    values = train.labels["energy"].values.copy()
    values[rows, level] *= factor
    with pytest.raises(MfjaxError, match=message):
        mf.fit(relabel(train, values), method)


@pytest.mark.parametrize("method", ["krr", "mfml"])
def test_levels_given_dearest_first_are_refused(method, train):
    with pytest.raises(MfjaxError, match="probably as low,mid,high"):
        mf.fit(train, method, levels="high,mid,low")
    labels = train.labels["energy"]
    tied = train.with_labels("energy", labels.where(labels.mask[:, [0, 2, 2]]))
    with pytest.raises(MfjaxError, match="probably as low,mid,high"):
        mf.fit(tied, method, levels="high,mid,low")
    with pytest.raises(MfjaxError, match="cost 100"):
        mf.fit(train[:18], method, levels="high,mid,low")


def test_a_failed_cheap_job_does_not_look_like_the_wrong_order(train, relabel, mae):
    values = train.labels["energy"].values[:18].copy()
    values[4, 0] = np.nan
    data = relabel(train[:18], values)
    assert mae(mf.fit(data, **FIXED), data) < 1e-5
    with pytest.raises(MfjaxError, match="cost 100"):
        mf.fit(data, levels="high,mid,low")


def test_a_correlated_target_may_be_quicker_than_dft(train):
    names = ["pbe/def2-svp", "ccsd/def2-svp"]
    labels = Labels.from_array(train.labels["energy"].values[:18, 1:], names, costs=[5, 1])
    data = train[:18].with_labels("energy", labels, [Level.parse(name) for name in names])
    assert mf.fit(data, "delta", **FIXED).target == "ccsd/def2-svp"


def test_a_zero_among_few_labels_is_refused_only_far_from_them(train, relabel):
    water = train[:15:3]
    energies = water.labels["energy"].values
    relative = relabel(water, energies - energies[energies[:, -1].argmin(), None])
    np.testing.assert_allclose(
        mf.fit(relative, **FIXED).predict(water), relative.labels["energy"].values[:, -1], atol=1e-5
    )
    with pytest.raises(MfjaxError, match="has the label 0"):
        mf.fit(relabel(water, energies * (np.arange(5)[:, None] > 0)), **FIXED)


def test_isolated_atoms_among_the_frames(sample, mae):
    # Rattled atoms of one element are duplicates, and those of different elements are not.
    data = sample(["H2O", "NH3", "H2CO", "H", "C", "N", "O"], (126, 49, 21))
    assert mae(mf.fit(data, **FIXED), data[:21]) < 1e-5


def test_one_formula_in_two_charge_states_is_refused(train):
    with pytest.raises(MfjaxError, match="Frame 6 is H2O with charge 1"):
        mf.fit(replace(train, charges=(np.arange(len(train)) == 6).astype(int)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (FIXED | {"length_scale": 1e6, "ridge": 0.0}, "Raise the ridge"),
        ({"length_scale": -1.0}, "must be positive"),
        ({"kernel": "cubic"}, "Choose from matern"),
        ({"descriptor": "soap"}, "Choose from combined"),
        ({"descriptor": "inverse-distances"}, "needs one molecule"),
        ({"preset": "best"}, "Choose from paper"),
        ({"features": np.ones((5, 2))}, r"shape \(126, any\)"),
        ({"sizes": (200, 10, 5)}, "stay within"),
        ({"sizes": (10, 5)}, "one for each"),
    ],
)
def test_refused_options(options, message, train):
    with pytest.raises(MfjaxError, match=message):
        mf.fit(train, **options)


def test_a_ridge_that_overfits_wildly_is_refused():
    lengths = np.array([1, 1.00002, 1.3, 1.6, 2])
    data = Dataset.from_frames([1, 1], lengths[:, None, None] * np.eye(2, 3)[None])
    data = data.with_labels("energy", Labels.from_array([[1], [2], [1.5], [1], [2]], ["only"]))
    with pytest.raises(MfjaxError, match="far above that of the offsets"):
        mf.fit(data, descriptor="bag-of-bonds", length_scale=0.3, ridge=1e-13)


def test_a_tuned_ridge_is_raised_until_the_factorisation_succeeds():
    arrays = np.zeros((4, 11)), np.ones((4, 1)), np.array([4])
    assert 1e-16 < regress(Family(), Setting(mf.Matern(1.0), 1e-20), *arrays).setting.ridge < 1e-11


def test_unfit_validation_sets_are_refused(train, validation, sample, relabel):
    for held, message in [
        (validation[:9], "at least 10"),
        (train[:18], "also a training frame"),
        (validation.without_labels(), "no labels"),
        (relabel(validation, 27.2 * validation.labels["energy"].values), "Check their unit"),
        (sample(["CH4"], (12, 12, 12)), "not among the model's molecules"),
    ]:
        with pytest.raises(MfjaxError, match=message):
            mf.fit(train, "o-mfml", validation=held, **FIXED)


def test_coefficients_leave_their_signs_only_on_evidence():
    random, signs = np.random.default_rng(0), np.array([1.0, 1.0, -1.0])
    predicted, noise = random.normal(size=(40, 3)), random.normal(0, 0.01, 40)
    few = predicted[:12]
    np.testing.assert_array_equal(shrink_coefficients(few, few @ [2.0, 0, 1], signs), signs)
    found = shrink_coefficients(predicted, predicted @ [2, 0, 1] + noise, signs)
    np.testing.assert_allclose(found, [2, 0, 1], atol=0.02)


def test_a_gain_smaller_than_the_scatter_of_the_errors_is_taken():
    random, signs = np.random.default_rng(0), np.array([1.0, 1.0, -1.0])
    predicted, noise = random.normal(size=(128, 3)), random.normal(size=128)
    noise -= predicted @ np.linalg.lstsq(predicted, noise)[0]
    found = shrink_coefficients(predicted, predicted @ [1.3, 1, -1] + noise, signs)
    assert 1.15 < found[0] < 1.3


@pytest.mark.parametrize("method", mf.METHODS)
def test_three_frames_of_a_diatomic(method):
    def curve(lengths):
        energies = (1 - np.exp(0.74 - np.array(lengths))) ** 2
        data = Dataset.from_frames([1, 1], [[[0, 0, 0], [0, 0, length]] for length in lengths])
        return data.with_labels(
            "energy", Labels.from_array(np.c_[0.9 * energies - 1, energies - 2], ["a", "b"])
        )

    predicted = mf.fit(curve([0.6, 0.74, 0.9]), method).predict(curve([0.7, 1.3]))
    assert predicted[0] == pytest.approx(-2 + 0.0017, abs=0.003)
    assert np.isfinite(predicted).all()


def test_float32_mode_and_too_little_memory_are_refused(train, model, monkeypatch):
    for work in (lambda: mf.fit(train), lambda: model.predict(train)):
        with jax.enable_x64(False), pytest.raises(MfjaxError, match="jax_enable_x64"):
            work()
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1000))
    with pytest.raises(MfjaxError, match="GiB are free"):
        mf.fit(train)


@pytest.mark.slow
def test_qm7b_with_chlorine_at_the_cheap_levels_only(shared_data, mae):
    levels = ["mp2_ccpvdz", "ccsdt_ccpvdz"]
    train, test = (
        mfjax.read(shared_data / "qm7b" / f"{part}.extxyz", levels=levels) for part in ("train", "test")
    )
    options = FIXED | {"length_scale": 300.0, "ridge": 1e-4}
    errors = [mae(mf.fit(train, method, **options), test) for method in ("krr", "cokriging")]
    assert errors[1] < 0.7 * errors[0]
