"""What one regression would have predicted without some of its rows, from its factor and with no new fit."""

from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Float, Int

from mfjax.multifidelity.core.cholesky import TiledCholesky
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.core.tiles import padded_length, tiling
from mfjax.multifidelity.regression.covariances import own_variances
from mfjax.multifidelity.regression.errors.variances import Variances
from mfjax.multifidelity.regression.factoring import Regression
from mfjax.multifidelity.regression.slopes import Points, features_of

forward = jax.jit(TiledCholesky.forward)


class Refits:
    """For `solved`, whose columns are `terms` on `sizes` leading `points`. Folds are made of the rows `left`.

    Variances are wanted at those of them that are `scored`, which must be values. `places` order the rows.
    """

    def __init__(
        self,
        kernel: Kernel,
        solved: Regression,
        points: Points,
        terms: Float[np.ndarray, "rows parts"],
        sizes: Sequence[int],
        left: Int[np.ndarray, " left"],
        scored: Int[np.ndarray, " scored"],
        places: Int[np.ndarray, " placed"],
    ) -> None:
        self.solved, self.points, self.terms, self.sizes = solved, points, terms, sizes
        self.left, self.scored, exact = left, left[scored], len(solved.weights)
        self.inverse = _inverse_columns(solved.factor, exact, left[left < exact])
        self.variances = Variances(kernel, solved.setting, points[:exact], sizes, places, solved.entries)
        if solved.entries and (self.scored < exact).all():
            self.cross = solved.entries(self.scored, np.arange(self.variances.count))
            self.own = np.diag(solved.entries(self.scored, self.scored))
        else:
            queries = features_of(points, self.scored)
            self.cross, self.own = self.variances.cross(queries), own_variances(kernel, queries)

    def residuals(self, folds: Int[np.ndarray, " rows"]) -> Float[np.ndarray, "left parts"]:
        """Each term less its prediction, had the row's fold been left out. NaN beyond a part, or in no fold.

        Without the rows B, that is ((A⁻¹)_BB)⁻¹ α_B, and A⁻¹ = L⁻ᵀ L⁻¹ on the part's leading block.
        """
        weights, folds = self.solved.weights, folds[self.left]
        residuals = np.full((len(self.left), len(self.sizes)), np.nan)
        for part, size in enumerate(self.sizes):
            held = (folds >= 0) & (self.left < size)
            if size in self.solved.induced and held.any():
                x, y = self.points[self.left[held]], self.terms[self.left[held]][:, [part]]
                found = self.solved.induced[size].fold_residuals(x, y, weights[:, [part]], folds[held])
                residuals[held, part] = found[:, 0]
                continue
            for fold in np.unique(folds[held]):
                among = np.flatnonzero(held & (folds == fold))
                block = self.inverse[self.left[among[0]] : size, among]
                residuals[among, part] = np.linalg.solve(block.T @ block, weights[self.left[among], part])
        return residuals

    def shapes(self, folds: Int[np.ndarray, " rows"]) -> Float[np.ndarray, "scored parts"]:
        """The variances that go with those residuals, also beyond a part."""
        shapes, own = np.full((len(self.scored), len(self.sizes)), np.nan), folds[self.scored]
        for fold in np.unique(own[own >= 0]):
            among = own == fold
            shapes[among] = self.variances.left(
                self.cross[among], self.own[among], np.flatnonzero(folds == fold)
            )
        return shapes


def _inverse_columns(
    factor: TiledCholesky, count: int, rows: Int[np.ndarray, " left"]
) -> Float[np.ndarray, "count left"]:
    """Those columns of L⁻¹. `rows` ascend."""
    length, inverse = padded_length(count), np.empty((count, len(rows)))
    width = min(length, tiling(len(rows))[1])
    for start in range(0, len(rows), width):
        some, units = rows[start : start + width], np.zeros((length, width))
        units[some, np.arange(len(some))] = 1
        inverse[:, start : start + width] = np.asarray(forward(factor, units, some[0]))[:count, : len(some)]
    return inverse
