"""The fit on inducing points, against a dense twin and against the exact fit."""

import numpy as np
import pytest

from mfjax import MfjaxError
from mfjax import multifidelity as mf
from mfjax.multifidelity.core import cholesky, tiles
from mfjax.multifidelity.regression.factoring import regress
from mfjax.multifidelity.regression.family import Family, Setting


def test_it_equals_its_dense_twin_across_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "largest_tile", lambda: 128)
    random, count, ridge, sizes = np.random.default_rng(0), 150, 1e-3, np.array([500, 290, 60])
    x, y = random.normal(size=(500, 7)), random.normal(size=(500, 3))
    solved = regress(Family(inducing=count), Setting(mf.Matern(3.0), ridge), x, y, sizes, leave_out=True)
    distances = 3**0.5 / 3 * np.linalg.norm(x[:, None] - x[None, :count], axis=2)
    cross = (1 + distances) * np.exp(-distances)
    inner = cross[:count] + ridge * np.eye(count)

    def twin(rows, column):
        return np.linalg.solve(cross[rows].T @ cross[rows] + ridge * inner, cross[rows].T @ y[rows, column])

    for column, size in enumerate(sizes[:2].tolist()):
        rows, weights = np.arange(size), solved.weights[:, [column]]
        np.testing.assert_allclose(weights[:, 0], twin(rows, column), atol=1e-6)
        left = y[:size, column] - cross[:size] @ weights[:, 0]
        assert solved.products[column, column] == pytest.approx(y[:size, column] @ left)
        without = cross[9] @ twin(np.delete(rows, 9), column) - y[9, column]
        assert solved.left_out_errors[9, column] == pytest.approx(without, rel=1e-6)
        fold, folds = np.arange(1, 200, 4), np.arange(200) % 4
        found = solved.induced[size].fold_residuals(x[:200], y[:200, [column]], weights, folds)[fold, 0]
        np.testing.assert_allclose(
            found, y[fold, column] - cross[fold] @ twin(np.delete(rows, fold), column), atol=1e-6
        )
    np.testing.assert_allclose(solved.weights[:60, 2], np.linalg.solve(inner[:60, :60], y[:60, 2]), atol=1e-8)


@pytest.mark.parametrize(("noise", "least", "most"), [(0, 0, 0.3), (0.5, 1, 1)])
def test_evidence_lowers_the_ridge_unless_the_labels_are_noisy(noise, least, most):
    random = np.random.default_rng(0)
    x, setting = random.uniform(-1, 1, (500, 7)) * [1, 1, 0, 0, 0, 0, 0], Setting(mf.Matern(3.0), 1e-2)
    y = np.sin(2 * x[:, :3]) + noise * random.normal(size=(500, 3))
    errors = []
    for judges in ({0: 500}, {}):
        weights = regress(Family(inducing=100), setting, x, y, np.full(3, 500), judges=judges).weights
        errors.append(np.abs(mf.Matern(3.0).matrix(x, x[:100]) @ weights[:, 0] - np.sin(2 * x[:, 0])).mean())
    assert least <= errors[0] / errors[1] <= most


@pytest.mark.slow
def test_a_model_past_the_exact_limit_reports_its_error_and_keeps_few_rows(
    sample, mae, tmp_path, monkeypatch
):
    data, queries = sample(["NH3"], (700, 24, 12)), sample(["NH3"], (60, 60, 60), seed=1)
    few = mf.fit(data, sizes=(100, 24, 12), kernel="gaussian", inducing=100)
    monkeypatch.setattr(cholesky, "MOST_ROWS", 600)
    with pytest.raises(MfjaxError, match="--inducing"):
        mf.fit(data)
    mf.fit(data, kernel="gaussian", inducing=100).save(tmp_path / "model.h5")
    model = mf.load(tmp_path / "model.h5")
    assert (model.counts["low"], len(model.rows.features), few.approximation_error) == (700, 100, 0)
    assert len(model.domain.frames) == 700  # so none of its own frames is refused as too remote
    assert mae(model, queries) < 1.1 * mae(few, queries)
    alone = mf.fit(data, levels="low", kernel="gaussian", inducing=30)
    error = np.abs(alone.predict(data) - data.labels["energy"].values[:, 0]).mean()
    assert 0.7 < alone.approximation_error / error < 1.4 and 0.5 < alone.error / error < 2
    assert "30 points, which miss" in repr(alone)
