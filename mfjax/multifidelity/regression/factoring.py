"""The core on host arrays, padded so that fits of similar size share one compilation."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.cholesky import TiledCholesky, least_ridge
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.core.submodels import SubModels, solve_columns, solve_factored
from mfjax.multifidelity.core.tiles import kernel_product, pad_rows, tiling
from mfjax.multifidelity.regression.covariances import Against, is_assembled
from mfjax.multifidelity.regression.family import BLOCK, Family, Setting
from mfjax.multifidelity.regression.inducing import Induced, induce
from mfjax.multifidelity.regression.slopes import Points, is_value, spelled_out, strips_of
from mfjax.multifidelity.regression.tuning.ridges import best_scale
from mfjax.runtime.blas import serial_blas

_COLUMN_GRAIN = 32
_Result = TypeVar("_Result")


class Regression(NamedTuple):
    """`solve_columns` in NumPy, with the setting that gave it.

    `weights` has a row for each exact row, and `induced` holds the regressions on more rows, by their count.
    `products` is Yᵀ (K + λI)⁻¹ Y among the columns of one size, but for a factor that depends on the size.
    `entries` reads K at some of the exact rows and columns, if it was stored.
    """

    weights: np.ndarray
    left_out_errors: np.ndarray
    products: np.ndarray
    factor: TiledCholesky
    induced: dict[int, Induced]
    setting: Setting
    entries: Callable[[np.ndarray, np.ndarray], np.ndarray] | None


def regress(
    family: Family,
    setting: Setting,
    points: Points,
    targets: Float[np.ndarray, "rows columns"],
    sizes: Int[np.ndarray, " columns"],
    *,
    leave_out: bool = False,
    judges: Mapping[int, int] | None = None,
) -> Regression:
    """Each column's weights on its own leading rows and, if asked, its errors at the first `BLOCK` rows.

    `judges` gives the sizes of the columns whose likelihood on all their rows may change a tuned ridge.
    """
    count, n_columns, extra = family.exact_rows(len(targets)), len(sizes), -len(sizes) % _COLUMN_GRAIN
    y, exact = pad_rows(np.pad(targets[:count], [(0, 0), (0, extra)])), points[:count]
    kernel, counts = family.lift(setting.kernel), jax.device_put(np.pad(sizes.clip(max=count), (0, extra)))
    beyond = np.unique(sizes[sizes > count]).tolist()
    judges = judges if judges and family.ridge is None else {}
    by_size = {size: column for column, size in judges.items()}
    n_left_out = min(len(y), BLOCK) if leave_out else 0
    stored = _tiles(kernel, exact) if is_assembled(kernel, exact) else pad_rows(spelled_out(exact), "edge")

    def attempt(setting: Setting) -> tuple[SubModels, dict[int, Induced]] | None:
        if is_assembled(kernel, exact):
            ridges = pad_rows(setting.ridges(exact)[:, None]).reshape(tiling(count))
            factor = TiledCholesky.of_tiles(stored, ridges, np.int32(count))
            solved = solve_factored(factor, y, counts, n_left_out)._replace(factor=factor)
        else:
            solved = solve_columns(kernel, stored, y, counts, np.float64(setting.ridge), n_left_out)
        if not solved.ok:
            return None
        induced = (
            induce(kernel, setting, solved.factor, count, points, targets, beyond, by_size) if beyond else {}
        )
        return (
            (solved, induced) if all(np.isfinite(part.weights).all() for part in induced.values()) else None
        )

    (solved, induced), setting = with_enough_ridge(family, setting, attempt)
    if judges and not beyond and count > 1.5 * family.tuned_rows:
        terms, known = targets[:, list(judges)], np.array(list(judges.values()))
        if (better := _for_all_rows(setting, solved.factor, exact, terms, known)) is not setting:
            del solved  # to make room for the next factor
            (solved, induced), setting = with_enough_ridge(family, better, attempt)
    weights, errors = (np.array(part, float)[:count, :n_columns] for part in solved[:2])
    products, rows = targets[:count].T @ weights, np.arange(len(errors))
    for size, part in induced.items():
        own = sizes == size
        weights[:, own], products[:, own] = part.weights[:, own], part.products[:, own]
        if leave_out:
            errors[:, own] = -part.fold_residuals(points[rows], targets[rows][:, own], weights[:, own], rows)
    entries = partial(_entries, np.asarray(stored)) if is_assembled(kernel, exact) else None
    return Regression(weights, errors, products, solved.factor, induced, setting, entries)


def _entries(
    tiles: Float[np.ndarray, "packed tile tile"], rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    (i, a), (j, b) = (
        np.divmod(side.outer(rows, columns), tiles.shape[1]) for side in (np.maximum, np.minimum)
    )
    return tiles[i * (i + 1) // 2 + j, a, b].astype(float)


def _tiles(kernel: Kernel, points: Points) -> Float[Array, "packed tile tile"]:
    """The kernel matrix's lower triangle, laid out as its factor will be."""
    (count, size), spans = tiling(len(points)), strips_of(points)
    tiles = np.zeros((count * (count + 1) // 2, size, size), jnp.result_type(float))
    strips = [points[span] for span in spans]

    def cuts(span: slice) -> Iterator[tuple[int, slice, slice]]:
        """Each tile that a strip meets, and where they overlap within each of the two."""
        for tile in range(span.start // size, -(-span.stop // size)):
            low, high = max(span.start, tile * size), min(span.stop, (tile + 1) * size)
            yield (
                tile,
                slice(low - tile * size, high - tile * size),
                slice(low - span.start, high - span.start),
            )

    for place, columns in enumerate(spans):
        against = Against(kernel, strips[place])
        for rows, strip in zip(spans[place:], strips[place:], strict=True):
            block = against(strip)
            for (i, a, own_a), (j, b, own_b) in product(cuts(rows), cuts(columns)):
                if j <= i:
                    tiles[i * (i + 1) // 2 + j, a, b] = block[own_a, own_b]
    return jax.device_put(tiles)


@serial_blas()
def _for_all_rows(
    setting: Setting, factor: TiledCholesky, points: Points, terms: np.ndarray, sizes: np.ndarray
) -> Setting:
    """`setting` itself, or a better one. No ridge falls below the rounding of its rows."""
    ridges, values, corner = setting.ridges(points), is_value(points), np.asarray(factor.tiles[0], float)
    types = [values, ~values] if setting.value_ridge else [np.ones(len(points), bool)]
    diagonal, varied, floors = (corner**2).sum(axis=1)[: len(points)], np.zeros(len(points)), []
    for rows in types:
        own = rows[: len(diagonal)] if rows[: len(diagonal)].any() else slice(None)
        floors.append(min(least_ridge(len(points)) * diagonal[own].mean() / ridges[rows].mean(), 1))
        varied += rows * ridges * (floors[-1] < 0.1 or len(types) == 1)
    scale = best_scale(factor, varied, terms, sizes)
    scales = [
        max(scale, floor) if varied[rows].any() else 1 for rows, floor in zip(types, floors, strict=True)
    ]
    return setting if set(scales) == {1} else setting.with_ridges(float(scales[-1]), float(scales[0]))


def with_enough_ridge(
    family: Family, setting: Setting, attempt: Callable[[Setting], _Result | None]
) -> tuple[_Result, Setting]:
    """The result of `attempt`, which gives None where a ridge is too small, and the setting that sufficed.

    A ridge that was tuned on the leading block can be too small for all the rows. A given one is kept.
    """
    while (result := attempt(setting)) is None:
        if family.ridge is not None or setting.ridge > 1:
            raise MfjaxError(
                f"The kernel matrix cannot be factored with {setting.text(6)}. "
                "Raise the ridge, or omit it and any preset to have it tuned."
            )
        setting = setting.with_ridges(100, 100)
    return result, setting


def kernel_sum(
    kernel: Kernel, queries: Points, points: Points, weights: Float[np.ndarray, "leading columns"]
) -> Float[np.ndarray, "queries columns"]:
    """K(queries, the leading points) @ weights."""
    points = points[: len(weights)]
    if not is_assembled(kernel, queries, points):
        x, y = (pad_rows(spelled_out(part), "edge") for part in (queries, points))
        return np.asarray(kernel_product(kernel, x, y, pad_rows(weights)), float)[: len(queries)]
    ours, theirs = strips_of(queries), strips_of(points)
    total, strips = np.zeros((len(queries), weights.shape[1])), [queries[rows] for rows in ours]
    for columns in theirs:
        against = Against(kernel, points[columns])
        total += np.concatenate([against(strip) @ weights[columns] for strip in strips])
    return total
