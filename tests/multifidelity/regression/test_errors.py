"""Held-out errors, error bars and learning curves, on plain arrays."""

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

from mfjax import multifidelity as mf
from mfjax.multifidelity.estimator import MultifidelityRegressor
from mfjax.multifidelity.regression.errors import folds as folds_module
from mfjax.multifidelity.regression.errors.calibration import HALF_WIDTH, Law
from mfjax.multifidelity.regression.errors.curves import decay_of
from mfjax.multifidelity.regression.errors.folds import Folds, neighbourhoods
from mfjax.multifidelity.regression.errors.refits import Refits
from mfjax.multifidelity.regression.errors.variances import Variances
from mfjax.multifidelity.regression.factoring import regress
from mfjax.multifidelity.regression.family import Family, Setting
from mfjax.multifidelity.regression.problem import Problem


def waves(x):
    return np.sin(3 * x[:, 0]) * np.cos(2 * x[:, 1] + x[:, 2])


def uniform(count, seed):
    return np.random.default_rng(seed).uniform(-1, 1, (count, 3))


def test_held_out_residuals_and_variances_equal_refits():
    x, sizes, folds, rows = uniform(60, 0), [60, 25], np.arange(60) // 7 % 4 - 1, np.arange(60)
    y, kernel = np.column_stack([waves(x), x[:, 0] ** 2]), mf.Gaussian(0.8)
    solved = regress(Family(), Setting(kernel, 1e-3), x, y, np.array(sizes))
    refits = Refits(kernel, solved, x, y, sizes, rows, rows, rows)
    residuals, shapes = refits.residuals(folds), refits.shapes(folds)
    for part, size in enumerate(sizes):
        seen, left = np.flatnonzero(folds[:size] != 1), np.flatnonzero(folds == 1)
        refit = GaussianProcessRegressor(RBF(0.8), alpha=1e-3, optimizer=None).fit(x[seen], y[seen, part])
        mean, std = refit.predict(x[left], return_std=True)
        np.testing.assert_allclose(
            residuals[left, part], np.where(left < size, y[left, part] - mean, np.nan), atol=1e-9
        )
        np.testing.assert_allclose(shapes[left, part], std**2 + 1e-3, rtol=1e-7)
    assert np.isnan(residuals[folds < 0]).all() and np.isnan(shapes[folds < 0]).all()


def test_rows_beyond_the_first_block_lower_the_variance_of_their_own_parts_alone():
    x = np.vstack([uniform(600, 0), uniform(30, 1) + 10])
    shapes = Variances(mf.Gaussian(1.0), Setting(mf.Gaussian(1.0), 1e-8), x, [630, 600], np.arange(630))
    (with_them, without), far = shapes(np.full((1, 3), 10.0))[0], shapes(np.full((1, 3), -10.0))[0]
    assert with_them < 1e-2 * far[0] and without == pytest.approx(far[1], rel=1e-6)


def test_neighbourhoods_are_the_copies_of_a_point_or_stretches_of_a_path_in_any_order(monkeypatch):
    monkeypatch.setattr(folds_module, "_MOST_LINKED", 300)
    random = np.random.default_rng(0)
    order, loads = random.permutation(400), np.full((400, 1), 1 / 50)
    copies = random.normal(size=(20, 12)).repeat(20, axis=0) + random.normal(0, 0.02, (400, 12))
    groups = neighbourhoods(copies[order], loads)[0][np.argsort(order)].reshape(20, 20)
    assert (groups == groups[:, :1]).all() and len(np.unique(groups)) >= 8
    groups = neighbourhoods(random.normal(size=(400, 12)).cumsum(axis=0)[order], loads)[0][np.argsort(order)]
    assert np.count_nonzero(np.diff(groups)) < 30 and np.bincount(groups).max() <= 50


def test_folds_share_out_the_target_labels_and_leave_out_no_more_than_is_cheap():
    count = 3000
    values = np.where(np.arange(count)[:, None] < [[count, 48]], 1.0, np.nan)
    x = np.random.default_rng(0).normal(size=(count, 30))
    rows, near, far, _ = Folds.of(Problem(x, values, np.ones((count, 1)), np.arange(count), x))
    assert 2000 < len(rows) <= 2048 and np.array_equal(np.flatnonzero(near >= 0), np.arange(1024))
    assert np.bincount(near[:48]).tolist() == [3] * 16 and np.bincount(far[:48]).max() <= 16


def test_near_folds_draw_on_every_cluster_where_far_ones_hold_only_a_few():
    kinds, random = np.arange(4000) % 5, np.random.default_rng(0)
    x = 10 * np.eye(5)[kinds] + random.normal(0, 0.1, (4000, 5))
    _, near, far, _ = Folds.of(Problem(x, np.ones((4000, 1)), np.ones((4000, 1)), np.arange(4000), x))
    assert (
        len(set(kinds[near >= 0])) == 5 and np.bincount(kinds[far >= 0]).max() == (far >= 0).sum() / 2 == 800
    )


def test_a_law_holds_at_both_ends_where_one_factor_would_not():
    random = np.random.default_rng(0)
    deviations = 10 ** random.uniform(-3, 0, (2, 600))
    errors = deviations**1.7 * random.standard_normal(deviations.shape)
    inside = np.abs(errors[1]) < HALF_WIDTH * Law.fit(errors[0], deviations[0])(deviations[1])
    for end in (deviations[1] < 1e-2, deviations[1] > 1e-1):
        assert 0.82 < inside[end].mean() < 0.97


def test_intervals_cover_nine_in_ten_and_widen_away_from_the_data():
    covered, queries = [], uniform(128, 1)
    for seed in range(2, 8):
        fitted = MultifidelityRegressor(kernel="matern").fit(x := uniform(64, seed), waves(x))
        mean, std = fitted.predict(queries, return_std=True)
        covered.append(np.abs(mean - waves(queries)) < HALF_WIDTH * std)
    assert 0.85 < np.mean(covered) < 0.97
    assert fitted.predict(queries + 3, return_std=True)[1].min() > 3 * np.median(std)


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_trajectory_has_two_errors_and_bars_that_hold_on_its_later_frames(shuffled):
    random = np.random.default_rng(0)
    x = np.sin(np.outer(np.arange(1500), random.uniform(0.02, 0.1, 6) / 3) + random.uniform(0, 6, (1, 6)))
    y, order = waves(x) + waves(x[:, 3:]), random.permutation(1100) if shuffled else np.arange(1100)
    fitted = MultifidelityRegressor(kernel="matern").fit(x[order], y[order])
    mean, std = fitted.predict(x[1200:], return_std=True)
    misses = np.abs(mean - y[1200:])
    assert fitted.new_error_ > 20 * fitted.error_ and 1 / 3 < fitted.new_error_ / misses.mean() < 3
    assert np.mean(misses < HALF_WIDTH * std) > 0.75 and np.median(std) < 4 * np.median(misses)


def test_the_measured_decay_is_that_of_refits_on_fewer_labels():
    x, queries, setting = uniform(256, 0), uniform(400, 1), Setting(mf.Matern(3.0), 1e-10)
    solved = regress(Family(), setting, x, waves(x)[:, None], np.array([256]))
    rate, precision = decay_of(solved.factor, waves(x), np.ones(256, bool), 0.0)
    few, many = (
        np.abs(
            mf.solve(setting.kernel, x, waves(x)[:, None], [n], method="krr")(queries) - waves(queries)
        ).mean()
        for n in (40, 256)
    )
    assert rate == pytest.approx(np.log(few / many) / np.log(256 / 40), abs=3 * precision**-0.5)
    assert precision**-0.5 < 0.2
