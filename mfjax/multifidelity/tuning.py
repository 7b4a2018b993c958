"""Choosing the kernel, its length scale and the ridge by leave-one-out error on the training labels."""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.distance import pdist

from mfjax.multifidelity.kernels import KERNELS
from mfjax.multifidelity.regression import BLOCK, try_regression

# The search runs over log₂ of the length scale in median distances, and log₁₀ of the ridge.
_GRID = ((-3, 0, 3, 6), (-11, -8, -5, -2))
_LOWER, _UPPER = (-9, -12), (9, 1)
# Leaving out one of fewer rows than this only measures extrapolation, so they get a plain interpolant.
_FEWEST_ROWS, _PLAIN = 8, (1, -8)
_MOVES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])


class Setting(NamedTuple):
    """Hyperparameters, with `kernel` a key of `KERNELS`."""

    kernel: str
    length_scale: float
    ridge: float


def tune(
    features: Float[np.ndarray, "rows d"],
    terms: Float[np.ndarray, "rows terms"],
    kernel: str | None = None,
    length_scale: float | None = None,
    ridge: float | None = None,
) -> Setting:
    """Fill in whatever is None. `terms` add up to the target, and each ends in NaN where it is unknown.

    A length scale means something for one kernel only, so with one given the default kernel is Matérn.
    """
    if length_scale is not None and ridge is not None:
        return Setting(kernel or "matern", length_scale, ridge)
    names = (
        [kernel]
        if kernel
        else ["matern"]
        if length_scale or len(terms) < _FEWEST_ROWS
        else ["matern", "laplacian"]
    )
    return min(_search(features[:BLOCK], terms[:BLOCK], name, length_scale, ridge) for name in names)[1]


def _search(
    features: Float[np.ndarray, "rows d"],
    terms: Float[np.ndarray, "rows terms"],
    kernel: str,
    length_scale: float | None,
    ridge: float | None,
) -> tuple[float, Setting]:
    """The best point of a coarse grid, refined by a compass search, and its score."""
    kind, sizes = KERNELS[kernel], np.isfinite(terms).sum(axis=0)
    sample = features[:: max(len(features) // 128, 1)]
    median = (float(np.median(pdist(sample, kind.metric))) if len(sample) > 1 else 0) or 1.0

    def setting(point: tuple[int, int]) -> Setting:
        return Setting(
            kernel, length_scale or median * 2.0 ** point[0], 10.0 ** point[1] if ridge is None else ridge
        )

    @cache
    def score(trial: Setting) -> float:
        # The terms' mean absolute errors, added in quadrature. That reads every label of the block, where
        # the error of the whole model would rest on the few target labels.
        result = try_regression(kind(trial.length_scale), features, terms, sizes, trial.ridge)
        return float(np.linalg.norm(np.abs(result.left_out_errors).sum(axis=0) / sizes)) if result else np.inf

    if len(terms) < _FEWEST_ROWS:
        return np.inf, setting(_PLAIN)
    best = min(product(*_GRID), key=lambda point: score(setting(point)))
    for step in (2, 1):
        while True:
            points = (np.array([best]) + step * _MOVES).clip([_LOWER], [_UPPER]).tolist()
            nearby = min(((a, b) for a, b in points), key=lambda point: score(setting(point)))
            # A gain below one per cent is noise.
            if not score(setting(nearby)) < 0.99 * score(setting(best)):
                break
            best = nearby
    return score(setting(best)), setting(best)
