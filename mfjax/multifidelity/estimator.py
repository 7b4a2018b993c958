"""The kernel models for scikit-learn, on feature arrays. This module needs the extra `sklearn`."""

from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.core.methods import METHODS
from mfjax.multifidelity.core.tiles import query_chunks
from mfjax.multifidelity.regression.family import BLOCK, Family
from mfjax.multifidelity.regression.ordering import depths_of, nested_order
from mfjax.multifidelity.regression.problem import MOST_PLACED, Problem
from mfjax.multifidelity.regression.surrogate import learn
from mfjax.names import choose

__all__ = ["MultifidelityRegressor"]


class MultifidelityRegressor(RegressorMixin, BaseEstimator):
    """`y` has a column per level, cheapest first, with NaN in the gaps. The last is predicted and scored.

    The arguments are those of `mf.fit`, but for the Δ methods. `error_` and `new_error_` are the
    cross-validated MAEs of a `Model`, and `kernel_` is the tuned kernel.
    """

    def __init__(
        self,
        method: str = "cokriging",
        kernel: Kernel | str | None = None,
        length_scale: float | None = None,
        ridge: float | None = None,
        random_state: int = 0,
    ) -> None:
        self.method, self.kernel, self.length_scale = method, kernel, length_scale
        self.ridge, self.random_state = ridge, random_state

    def fit(self, X: Any, y: ArrayLike) -> "MultifidelityRegressor":
        features = np.asarray(validate_data(self, X, dtype=np.float64))
        method = METHODS[choose("method", self.method, [name for name, m in METHODS.items() if not m.delta])]
        values = _levels(y, features)
        counts = (~np.isnan(values)).sum(axis=0)
        if counts.min() < 2 or counts[-1] > 1.1 * counts[0]:
            raise MfjaxError(
                f"The levels have {counts.tolist()} samples. Each needs two, and the cheapest comes first."
            )
        values, design = values[:, method.used_levels(len(counts))], np.ones((len(values), 1))
        depths = depths_of(~np.isnan(values))
        rows = nested_order(design, depths, np.random.default_rng(self.random_state))[
            : np.count_nonzero(depths)
        ]
        problem = Problem(
            features[rows], values[rows], design[rows], np.arange(len(rows)), features[rows[:MOST_PLACED]]
        )
        with jax.enable_x64(True):
            family = Family().given(self.kernel, self.length_scale, self.ridge)
            family.check(features[rows[:BLOCK]])
            self.surrogate_ = learn(problem, method, family)
        self.features_, self.error_ = features[rows], self.surrogate_.error
        self.new_error_ = self.surrogate_.new_error
        self.kernel_ = self.surrogate_.expansions[0].setting.kernel
        return self

    def predict(self, X: Any, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, ...]:
        check_is_fitted(self)
        queries = np.asarray(validate_data(self, X, dtype=np.float64, reset=False))
        chunks = [queries[chunk] for chunk in query_chunks(len(queries))]
        with jax.enable_x64(True):
            functions = [self.surrogate_.mean(Family(), self.features_)]
            if return_std:
                deviations = self.surrogate_.deviations(Family(), self.features_)
                functions.append(lambda x, design: self.surrogate_.std(deviations(x), design))
            results = [np.concatenate([f(x, np.ones((len(x), 1))) for x in chunks]) for f in functions]
        return tuple(results) if return_std else results[0]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R² on the samples that have the last level."""
        predicted = np.asarray(self.predict(X))
        truth = _levels(y, predicted)[:, -1]
        known = ~np.isnan(truth)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(r2_score(truth[known], predicted[known], sample_weight=weights))


def _levels(y: ArrayLike, samples: np.ndarray) -> np.ndarray:
    options: dict[str, Any] = {"ensure_2d": False, "ensure_all_finite": "allow-nan", "dtype": np.float64}
    values = check_array(y, **options)
    check_consistent_length(samples, values)
    return values.reshape(len(values), -1)
