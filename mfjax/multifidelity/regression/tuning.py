"""Choosing the kernel, its length scale and the ridge, by gradient descent on the labels' likelihood.

With the amplitude at its best, minus the log likelihood per label is, but for a constant, the log of
e = rms(L⁻¹y) · (Π Lᵢᵢ)^(1/n): the typical error in predicting each label from those before it. The terms of a
model are independent, so the score is the log of their e added in quadrature.
"""

from functools import lru_cache
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from scipy.optimize import minimize
from scipy.spatial.distance import pdist

from mfjax.multifidelity.core.cholesky import least_ridge
from mfjax.multifidelity.core.kernels import KERNELS, Kernel
from mfjax.multifidelity.core.tiles import pad_rows
from mfjax.multifidelity.regression.factoring import BLOCK
from mfjax.multifidelity.regression.problem import Family, Setting

# Length scales are in median distances, and ridges in units of the kernel's diagonal.
_WIDTHS, _RIDGES = (0.5, 4.0), (1e-10, 1e-7, 1e-4, 1e-1)
_WIDTH_BOUNDS, _LEAST_RIDGE, _LARGEST_RIDGE = (2.0**-9, 2.0**9), 1e-11, 10
# Fewer rows than this cannot tell noise from signal, so they get a plain interpolant.
_FEWEST_ROWS, _PLAIN = 8, np.log([2.0, 1e-8])
_MOST_EVALUATIONS = 16
_FAILED = 1e3
# A level gets hyperparameters of its own if they cut its e by a tenth and raise its log likelihood by 4.
_LEAST_GAIN, _LEAST_EVIDENCE = 0.1, 4.0


def tune(
    family: Family, features: Float[np.ndarray, "rows d"], terms: Float[np.ndarray, "rows terms"]
) -> Setting:
    """Fill in what `family` leaves open. `terms` add up to the target, and each ends in NaN where unknown."""
    if family.length_scale and family.ridge is not None:
        return Setting(family.names[0], family.length_scale, family.ridge)
    if len(terms) < _FEWEST_ROWS:
        return _Search(family, family.names[-1], features, terms).setting(_PLAIN)
    searches = (_Search(family, name, features, terms) for name in family.names)
    return min(search.descend(np.log(_WIDTHS)) for search in searches)[1]


def retune(
    family: Family, shared: Setting, features: Float[np.ndarray, "rows d"], term: Float[np.ndarray, " rows"]
) -> Setting:
    """Hyperparameters for one term alone where they pay, and else `shared`."""
    if (family.length_scale and family.ridge is not None) or len(term) < 2 * _FEWEST_ROWS:
        return shared
    search = _Search(family, shared.kernel, features, term[:, None])
    start = np.log(np.array([shared.length_scale, max(shared.ridge, 1e-300)]) / search.units)
    score, own = search.descend(start[:1])
    gain = search.score(start)[0] - score
    return own if gain > max(_LEAST_GAIN, _LEAST_EVIDENCE / min(len(term), BLOCK)) else shared


class _Search:
    """One kernel's score on the leading rows, at points (log length scale, log ridge) in `units`."""

    def __init__(self, family: Family, name: str, features: np.ndarray, terms: np.ndarray) -> None:
        self.bounds = np.log([_WIDTH_BOUNDS, (max(_LEAST_RIDGE, least_ridge(len(features))), _LARGEST_RIDGE)])
        features, terms = features[:BLOCK], terms[:BLOCK]
        self.family, self.name, padded = family, name, pad_rows(features, "edge")
        self.terms, self.member = pad_rows(np.nan_to_num(terms)), pad_rows(~np.isnan(terms))
        self.gram = lru_cache(4)(
            lambda length_scale: _gram(family.kernel(Setting(name, length_scale, 0.0)), padded)
        )
        points = family.kernel(Setting(name, 1.0, 0.0)).points(features)
        distances = pdist(points[:: max(len(points) // 128, 1)], KERNELS[name].metric)
        median = float(np.median(distances)) if distances.any() else 0
        self.units = np.array([median or 1.0, 1.0])
        diagonal = np.diag(self.gram(self.setting(np.log([_WIDTHS[-1], 1])).length_scale)[0])
        self.units[1] = diagonal[: len(features)].mean()

    def setting(self, point: np.ndarray) -> Setting:
        length_scale, ridge = (self.units * np.exp([point[0], max(point[1], self.bounds[1, 0])])).tolist()
        given = self.family
        return Setting(
            self.name, given.length_scale or length_scale, ridge if given.ridge is None else given.ridge
        )

    def score(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The score and its gradient, which is zero along what the user gave."""
        _, length_scale, ridge = self.setting(point)
        value, slope = _score(
            np.zeros(2), *self.gram(length_scale), np.float64(ridge), self.terms, self.member
        )
        if not (np.isfinite(value) and np.isfinite(slope).all()):
            return _FAILED, np.zeros(2)
        return float(value), np.asarray(slope, float) * [
            not self.family.length_scale,
            self.family.ridge is None,
        ]

    def descend(self, widths: np.ndarray) -> tuple[float, Setting]:
        """The least score, from the best of a few starting points, and its setting."""
        ridges = np.unique(np.log(_RIDGES).clip(min=self.bounds[1, 0]))
        start = min(map(np.array, product(widths, ridges)), key=lambda point: self.score(point)[0])
        # The score is a logarithm, so a small slope is a small relative gain. L-BFGS would stop by its size.
        options = {"maxfun": _MOST_EVALUATIONS, "ftol": 1e-5, "gtol": 4e-3}
        found = minimize(self.score, start, jac=True, method="L-BFGS-B", bounds=self.bounds, options=options)
        return float(found.fun), self.setting(found.x)


@jax.jit
def _gram(kernel: Kernel, x: Float[Array, "rows d"]) -> tuple[Array, Array]:
    """The kernel matrix and its derivative in the log of the length scale, a kernel's only real leaf."""

    def matrix(shift: Array) -> Array:
        stretched = jax.tree.map(
            lambda leaf: leaf * jnp.exp(shift) if leaf.dtype == x.dtype else leaf, kernel
        )
        return stretched.matrix(x, x)

    return jax.jvp(matrix, (jnp.zeros(()),), (jnp.ones(()),))


@jax.jit
@jax.value_and_grad
def _score(
    shifts: Float[Array, " 2"],
    gram: Float[Array, "rows rows"],
    slope: Float[Array, "rows rows"],
    ridge: Float[Array, ""],
    terms: Float[Array, "rows terms"],
    member: Bool[Array, "rows terms"],
) -> Float[Array, ""]:
    real, counts = member.any(axis=1), member.sum(axis=0)
    matrix = jnp.where(real[:, None] & real[None, :], gram + shifts[0] * slope, 0)
    factor = jnp.linalg.cholesky(matrix + jnp.diag(jnp.where(real, ridge * jnp.exp(shifts[1]), 1)))
    squares = (member * jax.scipy.linalg.solve_triangular(factor, terms, lower=True) ** 2).sum(axis=0)
    logs = (
        jnp.log(squares / counts + jnp.finfo(squares.dtype).tiny)
        + 2 * (jnp.log(jnp.diag(factor)) @ member) / counts
    )
    return jax.nn.logsumexp(logs) / 2
