"""The core on host arrays, padded so that fits of similar size share one compilation."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Float, Int

from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.cholesky import TiledCholesky
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.core.submodels import SubModels, solve_columns
from mfjax.multifidelity.core.tiles import kernel_product, pad_rows
from mfjax.multifidelity.regression.family import Family, Setting
from mfjax.multifidelity.regression.inducing import Induced, induce

# Tuning and error bars read this many leading rows, so their cost does not grow with the cube of all.
BLOCK = 512
_COLUMN_GRAIN = 32
_Result = TypeVar("_Result")


class Regression(NamedTuple):
    """`solve_columns` in NumPy, with the setting that gave it.

    `weights` has a row for each exact row, and `induced` holds the regressions on more rows, by their count.
    `products` is Yᵀ (K + λI)⁻¹ Y among the columns of one size, but for a factor that depends on the size.
    """

    weights: np.ndarray
    left_out_errors: np.ndarray
    products: np.ndarray
    factor: TiledCholesky
    induced: dict[int, Induced]
    setting: Setting


def regress(
    family: Family,
    setting: Setting,
    features: Float[np.ndarray, "rows d"],
    targets: Float[np.ndarray, "rows columns"],
    sizes: Int[np.ndarray, " columns"],
    *,
    leave_out: bool = False,
    judges: Mapping[int, int] | None = None,
) -> Regression:
    """Each column's weights on its own leading rows and, if asked, its errors at the first `BLOCK` rows.

    `judges` goes to `induce`, unless the user gave the ridge.
    """
    count, n_columns, extra = family.exact_rows(len(targets)), len(sizes), -len(sizes) % _COLUMN_GRAIN
    x, y = pad_rows(features[:count], "edge"), pad_rows(np.pad(targets[:count], [(0, 0), (0, extra)]))
    kernel, counts = family.lift(setting.kernel), jax.device_put(np.pad(sizes.clip(max=count), (0, extra)))
    beyond = np.unique(sizes[sizes > count]).tolist()
    judges = judges if judges and family.ridge is None else {}
    n_left_out = min(len(y), BLOCK) if leave_out else 0

    def attempt(ridge: float) -> tuple[SubModels, dict[int, Induced]] | None:
        solved = solve_columns(kernel, x, y, counts, np.float64(ridge), n_left_out)
        if not solved.ok:
            return None
        induced = (
            induce(kernel, ridge, solved.factor, count, features, targets, beyond, judges) if beyond else {}
        )
        return (
            (solved, induced) if all(np.isfinite(part.weights).all() for part in induced.values()) else None
        )

    (solved, induced), setting = with_enough_ridge(family, setting, attempt)
    weights, errors = (np.array(part, float)[:count, :n_columns] for part in solved[:2])
    products, rows = targets[:count].T @ weights, np.arange(len(errors))
    for size, part in induced.items():
        own = sizes == size
        weights[:, own], products[:, own] = part.weights[:, own], part.products[:, own]
        if leave_out:
            errors[:, own] = -part.fold_residuals(
                features[rows], targets[rows][:, own], weights[:, own], rows
            )
    return Regression(weights, errors, products, solved.factor, induced, setting)


def with_enough_ridge(
    family: Family, setting: Setting, attempt: Callable[[float], _Result | None]
) -> tuple[_Result, Setting]:
    """The result of `attempt`, which gives None where a ridge is too small, and the setting that sufficed.

    A ridge that was tuned on the leading block can be too small for all the rows. A given one is kept.
    """
    while (result := attempt(setting.ridge)) is None:
        if family.ridge is not None or setting.ridge > 1:
            raise MfjaxError(
                f"The kernel matrix cannot be factored with {setting.text(6)}. "
                "Raise the ridge, or omit it and any preset to have it tuned."
            )
        setting = setting._replace(ridge=100 * setting.ridge)
    return result, setting


def kernel_sum(
    kernel: Kernel,
    queries: Float[np.ndarray, "queries d"],
    features: Float[np.ndarray, "rows d"],
    weights: Float[np.ndarray, "leading columns"],
) -> Float[np.ndarray, "queries columns"]:
    """K(queries, the leading features) @ weights."""
    points = pad_rows(features[: len(weights)], "edge")
    values = kernel_product(kernel, pad_rows(queries, "edge"), points, pad_rows(weights))
    return np.asarray(values, float)[: len(queries)]
