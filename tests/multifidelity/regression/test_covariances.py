"""The blocks of a kernel with slopes, against derivatives of the plain kernel by JAX."""

import jax
import numpy as np
import pytest
from scipy.linalg import cho_factor, cho_solve

from mfjax import multifidelity as mf
from mfjax.multifidelity.core.cholesky import TiledCholesky
from mfjax.multifidelity.core.kernels import gram_matrix
from mfjax.multifidelity.core.tiles import pad_rows
from mfjax.multifidelity.descriptors import descriptor_for
from mfjax.multifidelity.descriptors.combined import Blend
from mfjax.multifidelity.models.rows import Rows, labelled_rows
from mfjax.multifidelity.regression.covariances import covariances
from mfjax.multifidelity.regression.slopes import spelled_out
from mfjax.multifidelity.regression.tuning.ridges import best_scale


class Cauchy(mf.Radial):
    def matrix(self, x, y):
        return 1 / (1 + ((x[:, None] - y[None]) ** 2).sum(axis=2) / self.length_scale**2)


@pytest.mark.parametrize(
    ("descriptor", "kernel"),
    [
        ("inverse-distances", mf.Matern(0.5)),
        ("local", Cauchy(2.0)),
        ("combined", Blend({name: np.array([1.0, 0.5, 0, 2]) for name in ("bonds", "groups", "global")})),
    ],
)
def test_blocks_equal_the_kernels_own_derivatives(descriptor, kernel, sample):
    data = sample(["NH3"], (7, 7, 7), forces=(4, 4, 0))
    rows = Rows.of(descriptor_for(descriptor, data), data, *labelled_rows(data, data.labels["energy"])[:2])
    points, lifted = rows.points, rows.family.lift(kernel)
    expected = np.asarray(gram_matrix(rows.family.on_rows(kernel), spelled_out(points)))
    assert expected.shape == (31, 31)
    tolerance = {"atol": 1e-7 * np.abs(expected).max()}
    np.testing.assert_allclose(covariances(lifted, points, points), expected, **tolerance)
    np.testing.assert_allclose(covariances(lifted, points[9:], points[:20]), expected[9:, :20], **tolerance)
    np.testing.assert_allclose(covariances(lifted, rows.features[2:3], points), expected[2:3], **tolerance)


@pytest.mark.parametrize("noise", [1e-2, 1e-1, 0.5])
def test_the_ridge_for_all_rows_is_that_of_the_greatest_likelihood(noise):
    random, kernel, ridge = np.random.default_rng(0), mf.Gaussian(0.5), 1e-2
    x = random.uniform(-1, 1, (250, 2))
    gram = np.asarray(kernel.matrix(x, x))
    y = np.linalg.cholesky(gram + noise**2 * np.eye(250)) @ random.normal(size=250)

    def score(scale):
        factor = cho_factor(gram + scale * ridge * np.eye(250))
        return np.log(y @ cho_solve(factor, y)) + 2 * np.log(np.diag(factor[0])).mean()

    factor = jax.jit(TiledCholesky.of)(kernel, pad_rows(x, "edge"), np.float64(ridge), np.int32(250))
    found = best_scale(factor, np.full(250, ridge), y[:, None], np.array([250]))
    assert 0.5 < found / min(10 ** np.linspace(-3, 3, 61), key=score) < 2
