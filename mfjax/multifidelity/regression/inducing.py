"""Regressions on more rows than a factor can hold, as sums of the kernels of m leading rows.

The weights minimise |K_nm w - y|² + λ wᵀ(K_mm + λI)w. With W the inverse of the leading rows' factor and
Φ = W K_mn, that is ridge regression on the features Φ, and w = Wᵀ(ΦΦᵀ + λI)⁻¹ Φy. One pass over the rows
gives both sums, in nm² multiplications and memory for a few m by m matrices.

A ridge that was tuned on a few hundred rows takes for noise what many more rows resolve, and so costs far
more here than in an exact fit. The second λ is therefore lowered for as long as the labels' evidence rises.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int

from mfjax.multifidelity.core.cholesky import TiledCholesky
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.core.tiles import largest_tile, pad_rows, padded_length, tiling
from mfjax.multifidelity.regression.covariances import Against
from mfjax.multifidelity.regression.family import Setting
from mfjax.multifidelity.regression.slopes import Points
from mfjax.runtime.devices import require_device_memory

_RIDGE_FACTORS = 100.0 ** -np.arange(4)
Strips = list[Array]  # a lower block triangle by rows of tiles


class Induced(NamedTuple):
    """The regression on one count of rows. `root` is C⁻¹W, where C Cᵀ = ΦΦᵀ + λI.

    `products` is Yᵀ(ΦᵀΦ + λI)⁻¹Y times λ.
    """

    across: "_Across"
    root: Array
    weights: np.ndarray
    products: np.ndarray

    def fold_residuals(
        self,
        points: Points,
        labels: Float[np.ndarray, "left columns"],
        weights: Float[np.ndarray, "m columns"],
        folds: Int[np.ndarray, " left"],
    ) -> Float[np.ndarray, "left columns"]:
        """Label less prediction at some of the rows, had each one's fold been left out.

        For a fold B that is (I - H_BB)⁻¹ of the plain residuals, with H the hat matrix.
        """
        cross, scales = self.across(points, padded_length(len(points)))
        hat, fitted = (np.asarray(part)[: len(labels)] for part in _hat(self.root, cross, pad_rows(weights)))
        residuals = scales * labels - fitted
        for fold in np.unique(folds):
            rows = np.flatnonzero(folds == fold)
            residuals[rows] = np.linalg.solve(np.eye(len(rows)) - hat[np.ix_(rows, rows)], residuals[rows])
        return residuals / scales


class _Across:
    """K_mn for some of the rows, padded, and the factor on each of them that gives all rows one noise."""

    def __init__(self, kernel: Kernel, setting: Setting, points: Points) -> None:
        self.against, self.setting, self.length = Against(kernel, points), setting, padded_length(len(points))

    def __call__(
        self, rows: Points, room: int
    ) -> tuple[Float[np.ndarray, "m room"], Float[np.ndarray, "rows 1"]]:
        scales = np.sqrt(
            self.setting.ridge / self.setting.ridges(rows) if self.setting.value_ridge else np.ones(len(rows))
        )
        cross = np.zeros((self.length, room))
        cross[: len(self.against.points), : len(rows)] = self.against(rows).T * scales[None]
        return cross, scales[:, None]


def require_room(count: int, n_rows: int, n_features: int) -> None:
    n_bytes = 8 * (7 * count**2 + 3 * n_rows * n_features)
    require_device_memory(n_bytes, f"A fit of {n_rows} points on {count} inducing points", "Use fewer.")


def induce(
    kernel: Kernel,
    setting: Setting,
    factor: TiledCholesky,
    count: int,
    points: Points,
    targets: Float[np.ndarray, "rows columns"],
    sizes: list[int],
    judges: Mapping[int, int],
) -> dict[int, Induced]:
    """`targets` regressed on each of the rising `sizes`. `factor` is that of the first `count` rows.

    `judges` names, by size, the column whose evidence may lower the ridge.
    """
    across, tile = _Across(kernel, setting, points[:count]), largest_tile()
    real = np.arange(across.length) < count
    whitening = _whitening(factor, real)
    sums = [jnp.zeros_like(strip) for strip in whitening], jnp.zeros((len(real), targets.shape[1]))
    found, squares = {}, np.zeros((targets.shape[1],) * 2)
    for start, stop in pairwise([0, *sizes]):
        for first in range(start, stop, tile):
            rows = slice(first, min(first + tile, stop))
            cross, scales = across(points[rows], tile)
            y = np.pad(scales * targets[rows], [(0, tile - len(scales)), (0, 0)])
            sums, squares = _add_rows(jax.block_until_ready(sums), whitening, cross, y), squares + y.T @ y
        best, least = None, np.inf
        for trial in setting.ridge * _RIDGE_FACTORS[: None if stop in judges else 1]:
            lower, half = _factor(*sums, np.where(real, trial, 1))
            products, column = squares - np.asarray(half.T @ half), judges.get(stop, 0)
            # Twice minus the log evidence, with the amplitude at its best, but for a constant.
            with np.errstate(divide="ignore", invalid="ignore"):
                score = stop * np.log(products[column, column])
                score += np.log(np.diag(lower)[:count] ** 2 / trial).sum()
            if best and not score < least:
                break
            best, least = (lower, half, products), score
        assert best
        root, weights = _solve(*best[:2], whitening)
        found[stop] = Induced(across, root, np.asarray(weights)[:count], best[2])
    return found


@jax.jit
def _whitening(factor: TiledCholesky, real: Bool[np.ndarray | Array, " points"]) -> Strips:
    inverse, (count, tile) = factor.forward(jnp.diag(real.astype(float))), tiling(len(real))
    return [inverse[i * tile : (i + 1) * tile, : (i + 1) * tile] for i in range(count)]


@jax.jit
def _add_rows(sums: tuple[Strips, Array], whitening: Strips, cross: Array, y: Array) -> tuple[Strips, Array]:
    """Add some rows to ΦΦᵀ and Φy."""
    parts = [strip @ cross[: strip.shape[1]] for strip in whitening]
    phi = jnp.concatenate(parts)
    return [old + part @ phi[: old.shape[1]].T for old, part in zip(sums[0], parts, strict=True)], sums[
        1
    ] + phi @ y


def _square(strips: Strips) -> Array:
    return jnp.concatenate([jnp.pad(s, [(0, 0), (0, strips[-1].shape[1] - s.shape[1])]) for s in strips])


@jax.jit
def _factor(gram: Strips, right: Array, ridges: Array) -> tuple[Array, Array]:
    lower = jax.lax.linalg.cholesky(_square(gram) + jnp.diag(ridges), symmetrize_input=False)
    return lower, solve_triangular(lower, right, lower=True)


@jax.jit
def _solve(lower: Array, half: Array, whitening: Strips) -> tuple[Array, Array]:
    root = solve_triangular(lower, _square(whitening), lower=True)
    return root, root.T @ half


@jax.jit
def _hat(root: Array, cross: Array, weights: Array) -> tuple[Array, Array]:
    half = root @ cross
    return half.T @ half, cross.T @ weights
