"""Choosing the length scale and the ridge by leave-one-out error on the training labels."""

from functools import cache
from itertools import product

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.distance import pdist

from mfjax.multifidelity.kernels import Kernel
from mfjax.multifidelity.submodels import SubModels, solve_columns
from mfjax.multifidelity.tiles import pad_rows

# Tuning and the error estimate read this many leading rows, so their cost does not grow with the cube of all.
BLOCK = 512
# Columns are padded to a multiple of this, so that all methods share one compilation.
_COLUMN_GRAIN = 12

# The search runs over log₂ of the length scale in median distances, and log₁₀ of the ridge.
_GRID = ((-3, 0, 3, 6), (-11, -8, -5, -2))
_LOWER, _UPPER = (-9, -12), (9, 1)
_STEPS = (2, 1)


def solve_padded(
    kernel: Kernel,
    features: Float[np.ndarray, "rows d"],
    targets: Float[np.ndarray, "rows columns"],
    sizes: Int[np.ndarray, " columns"],
    ridge: float,
) -> tuple[Float[np.ndarray, "rows columns"], Float[np.ndarray, "block columns"], bool]:
    """`solve_columns` on host arrays, through few compiled shapes."""
    (n_rows, n_columns), extra = targets.shape, -len(sizes) % _COLUMN_GRAIN
    padded = pad_rows(np.pad(targets, [(0, 0), (0, extra)]))
    counts = jax.device_put(np.pad(sizes, (0, extra)))
    solved: SubModels = solve_columns(
        kernel, pad_rows(features, "edge"), padded, counts, np.float64(ridge), min(len(padded), BLOCK)
    )
    weights, errors = (np.asarray(part)[:n_rows, :n_columns] for part in solved[:2])
    return weights, errors, bool(solved.ok)


def tune(
    kind: type[Kernel],
    features: Float[np.ndarray, "rows d"],
    terms: Float[np.ndarray, "rows terms"],
    length_scale: float | None,
    ridge: float | None,
) -> tuple[float, float]:
    """Fill in whichever hyperparameter is None. `terms` add up to the target and end in NaN where unknown.

    The terms' mean absolute errors are added in quadrature. That reads every label of the leading block,
    where the error of the whole model would rest on the few target labels.
    """
    features, terms = features[:BLOCK], terms[:BLOCK]
    sizes = np.isfinite(terms).sum(axis=0)
    median = float(np.median(pdist(features, kind.metric))) if len(features) > 1 else 1.0

    def values(point: tuple[int, int]) -> tuple[float, float]:
        return length_scale or median * 2.0 ** point[0], 10.0 ** point[1] if ridge is None else ridge

    @cache
    def score(width: float, damping: float) -> float:
        _, errors, ok = solve_padded(kind(width), features, terms, sizes, damping)
        return float(np.linalg.norm(np.abs(errors).sum(axis=0) / sizes)) if ok else np.inf

    best = min(product(*_GRID), key=lambda point: score(*values(point)))
    for step in _STEPS:
        while True:
            moves = np.array([best]) + step * np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])
            points = [(int(a), int(b)) for a, b in moves.clip([_LOWER], [_UPPER])]
            nearby = min(points, key=lambda point: score(*values(point)))
            # A gain below one per cent is noise.
            if not score(*values(nearby)) < 0.99 * score(*values(best)):
                break
            best = nearby
    return values(best)
