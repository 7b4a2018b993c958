"""Errors by cross-validation from the factor, and the kernel's own variances that give them a shape."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import cholesky, solve_triangular
from scipy.special import ndtri

from mfjax.multifidelity.core.cholesky import TiledCholesky
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.core.tiles import padded_length, tiling
from mfjax.multifidelity.regression.covariances import Against, own_variances
from mfjax.multifidelity.regression.family import BLOCK, Setting
from mfjax.multifidelity.regression.problem import Problem
from mfjax.multifidelity.regression.slopes import Points, Slopes

COVERAGE = 0.9
HALF_WIDTH = float(ndtri((1 + COVERAGE) / 2))  # of that interval, in deviations
# Each row that is left out costs a substitution through the whole factor.
_MOST_LEFT_OUT, _MOST_FRAMES_WITH_FORCES = 2048, 50
_forward = jax.jit(TiledCholesky.forward)


def left_out_rows(problem: Problem) -> Int[np.ndarray, " _rows"]:
    """All the rows of the leading frames, which have the dearest labels.

    Where all frames have them, the last serve as well, and need only the end of the factor.
    """
    owners = problem.owners.max() - problem.owners if np.ptp(problem.sizes) == 0 else problem.owners
    counts = np.bincount(owners)
    frames = ((counts.cumsum() <= _MOST_LEFT_OUT) & ((counts > 1).cumsum() <= _MOST_FRAMES_WITH_FORCES)).sum()
    return np.flatnonzero(owners < max(frames, 1))


def fold_residuals(
    factor: TiledCholesky,
    weights: Float[np.ndarray, "rows parts"],
    sizes: Sequence[int],
    rows: Int[np.ndarray, " left"],
    folds: Int[np.ndarray, " left"],
) -> Float[np.ndarray, "left parts"]:
    """Each part's label less its prediction at `rows`, had each one's fold been left out. NaN beyond a part,
    and for a part with more rows than the factor.

    Without the rows B, that is ((A⁻¹)_BB)⁻¹ α_B, and A⁻¹ = L⁻ᵀ L⁻¹ on the part's leading block.
    """
    length, residuals = padded_length(len(weights)), np.full((len(rows), len(sizes)), np.nan)
    inside = np.flatnonzero(rows < len(weights))
    width = min(length, tiling(len(inside))[1])
    inverse = np.empty((len(weights), len(inside)))
    for start in range(0, len(inside), width):
        some = rows[inside[start : start + width]]
        units = np.zeros((length, width))
        units[some, np.arange(len(some))] = 1
        inverse[:, start : start + width] = np.asarray(_forward(factor, units, some[0]))[
            : len(weights), : len(some)
        ]
    for part, size in enumerate(sizes):
        for fold in np.unique(folds) if size <= len(weights) else ():
            among = np.flatnonzero((folds[inside] == fold) & (rows[inside] < size))
            block = inverse[rows[0] : size, among]
            residuals[inside[among], part] = np.linalg.solve(
                block.T @ block, weights[rows[inside[among]], part]
            )
    return residuals


def force_error(
    problem: Problem, rows: Int[np.ndarray, " left"], errors: Float[np.ndarray, " left"]
) -> float:
    """The MAE of a Cartesian component, from the `errors` of the slopes at `rows`. NaN if there are none."""
    if not isinstance(problem.points, Slopes) or not len(rows):
        return np.nan
    motions, owners = problem.points.displacements[rows], problem.owners[rows]
    forces, reach = np.zeros((2, owners.max() + 1, *motions.shape[1:]))
    np.add.at(forces, owners, errors[:, None, None] * motions)
    np.add.at(reach, owners, motions**2)
    return float(np.abs(forces[reach.any(axis=2)]).mean())


def variances(
    kernel: Kernel, setting: Setting, points: Points, sizes: Sequence[int]
) -> Callable[..., Float[np.ndarray, "queries parts"]]:
    """A function that gives the variance which the first `sizes` rows leave at each query, `BLOCK` at most.

    With `folds`, for the queries and for the rows, no query sees the rows of its own fold.
    """
    count, ridge = min(max(sizes), BLOCK), setting.value_ridge or setting.ridge
    against = Against(kernel, block := points[:count])
    gram = against(block) + np.diag(setting.ridges(block))
    whole = cholesky(gram, lower=True)

    def at(queries: np.ndarray, folds: tuple[np.ndarray, np.ndarray] | None = None) -> np.ndarray:
        cross, own = against(queries), own_variances(kernel, queries)
        ours, theirs = folds or (np.zeros(len(queries)), np.ones(count))
        explained = np.zeros((len(queries), len(sizes)))
        for fold in np.unique(ours):
            seen = np.flatnonzero(theirs[:count] != fold)
            factor = whole if len(seen) == count else cholesky(gram[np.ix_(seen, seen)], lower=True)
            shares = (
                solve_triangular(factor, cross[np.ix_(ours == fold, seen)].T, lower=True, check_finite=False)
                ** 2
            )
            explained[ours == fold] = shares.T @ (seen[:, None] < np.array([sizes]))
        return (own[:, None] - explained).clip(min=0) + ridge + 1e-15 * own[:, None]

    return at


def calibration(errors: Float[np.ndarray, " rows"], deviations: Float[np.ndarray, " rows"]) -> float:
    """The factor on `deviations` with which a normal interval holds `COVERAGE` of errors like these."""
    ratios = np.abs(errors) / deviations.clip(min=1e-300)
    # A new error is as likely to take any rank among these, which sets the quantile of a finite sample.
    quantile = np.quantile(ratios, COVERAGE, method="weibull")
    return float(quantile / HALF_WIDTH)
