"""Gradient descent on the labels' likelihood, in one kernel's parameters and the ridge.

With the amplitude at its best, minus the log likelihood per label is, but for a constant, the log of
e = rms(L⁻¹y) · (Π Lᵢᵢ)^(1/n): the typical error in predicting each label from those before it. The terms of a
model are independent, so the score is the log of their e added in quadrature.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from scipy.optimize import minimize
from scipy.spatial.distance import pdist

from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.cholesky import least_ridge
from mfjax.multifidelity.core.kernels import Gaussian, Kernel, gram_matrix
from mfjax.multifidelity.core.tiles import pad_rows
from mfjax.multifidelity.descriptors import Descriptor
from mfjax.multifidelity.objects import is_built_in, parameters_of, with_parameters
from mfjax.multifidelity.regression.family import BLOCK, Family, is_covariance, metric_of
from mfjax.multifidelity.regression.slopes import Points, spelled_out

# Length scales are in median distances, and ridges in units of the kernel's diagonal.
_WIDTHS, _RIDGES = (0.5, 4.0), (1e-10, 1e-7, 1e-4, 1e-1)
_WIDTH_BOUNDS, _LEAST_RIDGE, _LARGEST_RIDGE = (2.0**-9, 2.0**9), 1e-11, 10
# Evaluations for each parameter, and in all.
_EVALUATIONS, _MOST_EVALUATIONS = 16, 128
_FAILED = 1e3
LENGTH_SCALE = "kernel.length_scale"


class Candidate(NamedTuple):
    """What a search varies. With a descriptor its rows are coordinates, and with None they are features."""

    kernel: Kernel
    descriptor: Descriptor | None


class Search:
    """One kernel's score on the leading rows, at points of a shift for each parameter and the log ridge.

    A leaf whose entries are all positive is multiplied by exp(shift), and so stays positive. Any other moves
    by the shift times its size. Shifts count from the given values, but for the length scale (which `wide`
    marks) from the median distance. `start` holds the shifts of the given values.
    """

    def __init__(self, family: Family, given: Candidate, points: Points, terms: np.ndarray) -> None:
        self.least_ridge = np.log(max(_LEAST_RIDGE, least_ridge(len(points))))
        rows, terms = spelled_out(points[:BLOCK]), terms[:BLOCK]
        self.family, self.given, self.rows = family, given, pad_rows(rows, "edge")
        self.terms, self.member = pad_rows(np.nan_to_num(terms)), pad_rows(~np.isnan(terms))
        self.origin = parameters_of(self.given)
        for name in family.fixed:
            del self.origin[f"kernel.{name}"]
        owners = [name for name, leaf in self.origin.items() for _ in range(leaf.size)]
        self.wide, self.start = np.zeros((2, len(owners)))
        if LENGTH_SCALE in self.origin and (scale := self.origin[LENGTH_SCALE]).min() > 0:
            vectors: Any = family.on_rows(Gaussian(1.0), given.descriptor).points(rows)
            distances = pdist(vectors[:: max(len(vectors) // 128, 1)], metric_of(given.kernel))  # pyright: ignore
            median = (float(np.median(distances)) if distances.any() else 0) or 1.0
            self.origin[LENGTH_SCALE] = np.asarray(scale / scale.max() * median)
            self.wide = np.array([name == LENGTH_SCALE for name in owners], float)
            self.start = self.wide * np.log(scale.max() / median)
        self.starts = [self.start] if family.started or not self.wide.any() else []
        if self.wide.any():
            self.starts += [self.wide * width for width in np.log(_WIDTHS)]
        self.gram = lru_cache(4)(self._gram)
        diagonals = (np.diag(self.gram(tuple(start))[0])[: len(rows)].mean() for start in self.starts[::-1])
        self.diagonal = next((float(mean) for mean in diagonals if mean > 0), 1.0)

    def at(self, point: np.ndarray) -> tuple[Candidate, float]:
        candidate = with_parameters(self.given, self._moved(point[:-1])[0])
        ridge = float(self.diagonal * np.exp(max(point[-1], self.least_ridge)))
        return candidate, ridge if self.family.ridge is None else self.family.ridge

    def value(self, point: np.ndarray) -> float:
        return self.score(point, whole=False)[0]

    def score(self, point: np.ndarray, *, whole: bool = True) -> tuple[float, np.ndarray]:
        """The score and, if `whole`, all of its gradient. That is zero along a given ridge."""
        gram, slope, valid = self.gram(tuple(point[:-1]))
        ridge = np.float64(self.at(point)[1])
        value, (by_shifts, by_gram) = _score(np.zeros(2), gram, slope, ridge, self.terms, self.member)
        by_shifts, count = np.asarray(by_shifts, float), len(point) - 1
        slopes = self._pull_back(point[:-1], by_gram) if whole and count > 1 else by_shifts[: min(count, 1)]
        slopes = np.append(slopes, by_shifts[1] if self.family.ridge is None else 0)
        if not (valid and np.isfinite(value) and np.isfinite(slopes).all()):
            return _FAILED, np.zeros(len(point))
        return float(value), slopes

    def best_of(self, starts: Sequence[np.ndarray]) -> tuple[float, np.ndarray]:
        """The least score at `starts` with a few ridges, and its point."""
        ridges = np.unique(np.log(_RIDGES).clip(min=self.least_ridge))
        points = (np.append(*point) for point in product(starts, ridges))
        return min(((self.value(point), point) for point in points), key=lambda found: found[0])

    def descend(self, starts: Sequence[np.ndarray]) -> tuple[float, tuple[Candidate, float]]:
        """The least score downhill from the best of `starts`, and what gives it."""
        start = self.best_of(starts)[1]
        low, high = np.log(_WIDTH_BOUNDS)
        bounds = [(min(low, own), max(high, own)) for own in self.start * self.family.started]
        bounds.append((self.least_ridge, np.log(_LARGEST_RIDGE)))
        # The score is a logarithm, so a small slope is a small relative gain. L-BFGS would stop by its size.
        budget = min(_EVALUATIONS * max(len(self.start), 1), _MOST_EVALUATIONS)
        options = {"maxfun": budget, "ftol": 1e-5, "gtol": 4e-3}
        found = minimize(self.score, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return float(found.fun), self.at(found.x)

    def _moved(self, shifts: np.ndarray) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """The free parameters at `shifts`, and their derivatives in them."""
        values, rates = {}, {}
        for name, leaf in self.origin.items():
            shift, shifts = shifts[: leaf.size].reshape(leaf.shape), shifts[leaf.size :]
            if leaf.min() > 0:
                values[name] = rates[name] = np.asarray(leaf * np.exp(shift))
            else:
                rates[name] = np.full(leaf.shape, np.abs(leaf).max() or 1.0)
                values[name] = np.asarray(leaf + rates[name] * shift)
        return values, rates

    def _matrix(self, values: dict[str, Any]) -> Array:
        return gram_matrix(self.family.on_rows(*with_parameters(self.given, values)), self.rows)

    def _gram(self, shifts: tuple[float, ...]) -> tuple[Array, Array | np.ndarray, bool]:
        """The kernel matrix, its slope in a lone parameter, and whether it is a kernel's at all.

        Several need a reverse derivative, which would make a default fit take over half as long again.
        """
        values, rates = self._moved(np.array(shifts))
        if len(shifts) == 1:
            gram, slope = jax.jvp(self._matrix, (values,), (rates,))
        else:
            gram = self._matrix(values)
            slope = np.zeros(gram.shape, gram.dtype)
        return gram, slope, is_built_in(self.given.kernel) or is_covariance(np.asarray(gram))

    def _pull_back(self, shifts: np.ndarray, by_gram: Array | np.ndarray) -> np.ndarray:
        values, rates = self._moved(shifts)
        (slopes,) = jax.vjp(self._matrix, values)[1](by_gram)
        return np.concatenate([np.ravel(rates[name] * np.asarray(slopes[name])) for name in values])

    def require_slopes(self) -> None:
        """A search that could not move would pass the starting values off as tuned."""
        gram, slope, _ = self.gram(tuple(self.start))
        if len(self.start) > 1:
            slope = self._pull_back(self.start, np.ones(gram.shape, gram.dtype))
        if not np.isfinite(slope).all():
            raise MfjaxError(
                f"The kernel matrix has no finite derivative in {', '.join(self.origin)}. Keep zero "
                "distances out of roots, powers and divisions, or hold a parameter fixed with "
                "eqx.field(static=True)."
            )


@jax.jit
@partial(jax.value_and_grad, argnums=(0, 1))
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
