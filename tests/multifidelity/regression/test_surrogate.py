"""Co-kriging and tuning, on plain arrays."""

import jax
import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.model_selection import cross_val_score

from mfjax import MfjaxError
from mfjax import multifidelity as mf
from mfjax.multifidelity.core.coefficients import innovations
from mfjax.multifidelity.estimator import MultifidelityRegressor
from mfjax.multifidelity.regression.factoring import regress
from mfjax.multifidelity.regression.family import Family, Setting
from mfjax.multifidelity.regression.ordering import nested_order
from mfjax.multifidelity.regression.tuning.choice import tune


def scaled(count, seed, sizes=None):
    """Three levels that scale one rough function differently, so that MFML must learn it at each step."""
    x = np.random.default_rng(seed).uniform(-1, 1, (count, 3))
    rough = np.sin(3 * x[:, 0]) * np.cos(2 * x[:, 1] + x[:, 2])
    y = np.column_stack([0.6 * rough, 0.8 * rough + 0.02 * x[:, 0], rough + 0.02 * x[:, 1]])
    return x, np.where(np.arange(count)[:, None] < [sizes or [count] * 3], y, np.nan)


QUERIES, ANSWERS = scaled(128, 1)


def error(method, x, y, **options):
    return np.abs(
        MultifidelityRegressor(method, **options).fit(x, y).predict(QUERIES) - ANSWERS[:, -1]
    ).mean()


def test_cokriging_learns_how_the_levels_scale():
    data = scaled(120, 0, [120, 30, 12])
    assert error("cokriging", *data) < 0.3 * error("mfml", *data)


@pytest.mark.parametrize("count", [2, 3, 5, 8])
@pytest.mark.parametrize("method", ["cokriging", "o-mfml"])
def test_few_target_labels_do_no_harm(method, count):
    errors = []
    for seed in range(4):
        x, y = scaled(120, seed, [120, 30, count])
        y[:, 2] = y[:, 1] + np.where(
            np.isnan(y[:, 2]), np.nan, np.random.default_rng(seed).normal(0, 0.05, 120)
        )
        fits = (MultifidelityRegressor(m, "gaussian", 1.0, 1e-3).fit(x, y) for m in (method, "mfml"))
        errors.append([np.abs(fitted.predict(QUERIES) - ANSWERS[:, 1]).mean() for fitted in fits])
    ours, plain = np.mean(errors, axis=0)
    assert ours < 1.25 * plain


def test_clear_evidence_gives_least_squares_and_the_mixtures_keep_the_target():
    steps = np.random.default_rng(0).normal(size=(400, 3)) @ [[1, 0.5, -2], [0, 0.1, 0.3], [0, 0, 0.01]]
    mixtures = innovations(np.tile(steps.T @ steps, (3, 1, 1)), np.full(3, 400.0))
    np.testing.assert_allclose(mixtures[2, :2], -np.linalg.lstsq(steps[:, :2], steps[:, 2])[0], rtol=1e-3)
    np.testing.assert_allclose(mixtures.sum(axis=0), 1)
    np.testing.assert_array_equal(innovations(np.tile(steps.T @ steps, (3, 1, 1)), np.ones(3)), np.eye(3))


def test_pure_cokriging_equals_dense_algebra_and_has_a_gradient():
    sizes = (60, 30, 12)
    x, y = scaled(60, 0, list(sizes))

    def predict(width):
        return mf.solve(mf.Gaussian(width), x, y, sizes, 1e-4, method="cokriging")(QUERIES[:9])

    steps, kernel = np.nan_to_num(np.diff(y, axis=1, prepend=0)), RBF(0.8)
    weights = [np.linalg.solve(kernel(x[:n]) + 1e-4 * np.eye(n), steps[:n]) for n in sizes]
    mixtures = innovations(np.array([steps[: len(w)].T @ w for w in weights]), np.array(sizes, float))
    expected = sum(
        kernel(QUERIES[:9], x[: len(w)]) @ w @ row for w, row in zip(weights, mixtures, strict=True)
    )
    with_slope = jax.jit(lambda width: jax.jvp(predict, (width,), (1.0,)))
    np.testing.assert_allclose(with_slope(0.8)[0], expected, atol=1e-8)
    difference = (with_slope(0.8001)[0] - with_slope(0.7999)[0]) / 2e-4
    assert np.abs(difference).max() > 1e-2
    np.testing.assert_allclose(with_slope(0.8)[1], difference, atol=1e-5)


def test_tuning_finds_the_likelihoods_maximum():
    x, y = scaled(100, 0)
    noisy = y[:, 2:] + np.random.default_rng(1).normal(0, 0.05, (100, 1))
    found = GaussianProcessRegressor(ConstantKernel() * RBF() + WhiteKernel()).fit(x, noisy).kernel_
    kernel, ridge, _ = tune(Family().given("gaussian", None, None), x, noisy)
    assert kernel.length_scale == pytest.approx(found.k1.k2.length_scale, rel=0.05)
    assert ridge == pytest.approx(found.k2.noise_level / found.k1.k1.constant_value, rel=0.2)


def test_a_noisy_level_gets_a_ridge_of_its_own():
    x, y = scaled(120, 0, [120, 60, 60])
    y[:, 2] += np.random.default_rng(0).normal(0, 0.01, 120)
    shared, *own = MultifidelityRegressor(kernel="gaussian").fit(x, y).surrogate_.expansions
    assert shared.sizes[0] == 120 and own[-1].setting.ridge > 100 * shared.setting.ridge


def test_a_rare_composition_leads_its_level():
    design, depths = np.column_stack([np.ones(50), np.arange(50) == 17]), 1 + (np.arange(50) < 30)
    order = nested_order(design, depths, np.random.default_rng(0))
    assert 17 in order[:2] and sorted(order[:30]) == list(range(30))


def test_the_estimator_works_with_scikit_learns_tools():
    x, y = scaled(120, 0, [120, 60, 40])
    order, fixed = (
        np.random.default_rng(0).permutation(120),
        MultifidelityRegressor(length_scale=1.0, ridge=1e-6),
    )
    assert cross_val_score(fixed, x[order], y[order], cv=3).min() > 0.9
    with jax.enable_x64(False):
        assert fixed.fit(x, y[:, 0]).score(QUERIES, ANSWERS[:, 0]) > 0.9
    for estimator, labels, message in [
        (fixed, y[:, ::-1], "cheapest"),
        (MultifidelityRegressor("delta"), y, "Choose"),
    ]:
        with pytest.raises(MfjaxError, match=message):
            estimator.fit(x, labels)


def test_the_ridge_is_tuned_again_for_all_the_rows():
    x, y = scaled(1000, 0)
    y = y[:, :1] + np.random.default_rng(1).normal(0, 1e-2, (1000, 1))
    first = Setting(mf.Gaussian(0.5), 1e-1)
    ridge = regress(Family(), first, x, y, np.array([1000]), judges={0: 1000}).setting.ridge
    kernel = ConstantKernel() * RBF(0.5, "fixed") + WhiteKernel(1e-3)
    found = GaussianProcessRegressor(kernel).fit(x, y).kernel_
    assert 0.4 < ridge / (found.k2.noise_level / found.k1.k1.constant_value) < 2.5
