import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import RBF, Matern

from mfjax import multifidelity as mf

ORACLES = {
    "matern": Matern(3.0, nu=1.5),
    "gaussian": RBF(3.0),
    "laplacian": lambda x, y: np.exp(-cdist(x, y, "cityblock") / 3.0),
}


@pytest.mark.parametrize("name", mf.KERNELS)
def test_equals_scikit_learn_far_from_the_origin(name):
    x, y = 1e5 + np.random.default_rng(0).normal(0, 0.3, (2, 7, 21))
    kernel = mf.KERNELS[name](3.0)
    np.testing.assert_allclose(kernel.matrix(x, y[:5]), ORACLES[name](x, y[:5]), rtol=1e-9)
    np.testing.assert_allclose(kernel(x[0], y[1]), ORACLES[name](x, y)[0, 1], rtol=1e-9)


@pytest.mark.parametrize("name", mf.KERNELS)
def test_gradient_matches_finite_differences_with_zero_distances(name):
    x = jnp.asarray(np.random.default_rng(0).normal(size=(4, 3)))
    gram = jax.jit(lambda width, x: mf.KERNELS[name](width).matrix(x, x))
    check_grads(gram, (jnp.asarray(2.0), x), order=1, eps=1e-6)


@pytest.mark.parametrize(("name", "curvature"), [("matern", -3 / 4), ("gaussian", -1 / 4)])
def test_hessian_at_zero_distance(name, curvature):
    x = jnp.array([0.3, -1.0])
    hessian = jax.jit(jax.hessian(lambda y: mf.KERNELS[name](2.0)(y, x)))(x)
    np.testing.assert_allclose(hessian, curvature * np.eye(2), atol=1e-12)
