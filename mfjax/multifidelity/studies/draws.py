"""One factorisation for each draw, and from it the errors of every model."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.core.submodels import solve_columns
from mfjax.multifidelity.core.tiles import kernel_product, pad_rows
from mfjax.multifidelity.regression.columns import Columns, SolvedColumns
from mfjax.multifidelity.regression.combination import HeldOut, combine
from mfjax.multifidelity.regression.factoring import BLOCK, with_enough_ridge
from mfjax.multifidelity.regression.family import Family, Setting
from mfjax.multifidelity.studies.points import Point

# Draws are batched until their factorisations add up to about this many multiplications.
_WORK_PER_BATCH = 2**27


@dataclass(frozen=True)
class Sample:
    """Frames as arrays. `values` holds each property's labels at every level."""

    features: Float[np.ndarray, "frames d"]
    design: Float[np.ndarray, "frames terms"]
    values: Float[np.ndarray, "properties frames levels"]


def draw_errors(
    family: Family,
    setting: Setting,
    pool: Sample,
    orders: Int[np.ndarray, "draws rows"],
    queries: Sample,
    n_validation: int,
    points: Sequence[Point],
    means: Sequence[Float[np.ndarray, " levels"] | None],
) -> Iterator[tuple[Float[np.ndarray, "properties points"], Setting]]:
    """Draw by draw, the test MAE of each model, and the setting, whose ridge may have had to rise.

    The first `n_validation` of `queries` are no test frames.
    `means` are each property's offsets, as `Columns` takes them.
    """
    counts = sorted({size for point in points for size in point.sizes})
    leave_out = not n_validation and any(point.method.optimised for point in points)
    n_rows, n_levels, kernel = orders.shape[1], pool.values.shape[2], family.lift(setting.kernel)
    n_left_out, points_on_device = min(n_rows, BLOCK) if leave_out else 0, jax.device_put(queries.features)
    batch = int(np.clip(_WORK_PER_BATCH // (n_rows**2 * (n_rows + pool.features.shape[1])), 1, len(orders)))

    def attempt(arrays: tuple, ridge: float) -> list[np.ndarray] | None:
        *results, ok = jax.device_get(_solve_draws(kernel, np.float64(ridge), *arrays, n_left_out))
        return results if ok.all() else None

    for start in range(0, len(orders), batch):
        some = orders[np.arange(start, start + batch).clip(max=len(orders) - 1)]
        columns = [
            [
                Columns(values[order], pool.design[order], mean)
                for values, mean in zip(pool.values, means, strict=True)
            ]
            for order in some
        ]
        tables = [np.hstack([*(c.table[:, :n_levels] for c in draw), draw[0].design]) for draw in columns]
        arrays = pool.features[some], np.stack(tables), np.array(counts), points_on_device
        results, setting = with_enough_ridge(family, setting, partial(attempt, arrays))
        for index, draw in enumerate(columns[: len(orders) - start]):
            errors = []
            for place, (own, values) in enumerate(zip(draw, queries.values, strict=True)):
                wanted = np.r_[
                    place * n_levels : (place + 1) * n_levels, len(draw) * n_levels : tables[0].shape[1]
                ]
                weights, left_out, predicted = (part[index][:, :, wanted] for part in results)
                solved, held = (
                    SolvedColumns(own, counts, own.table.T @ weights.swapaxes(0, 1), left_out),
                    HeldOut(predicted, queries.design, values),
                )
                errors.append(_errors(solved, held, n_validation, points))
            yield np.array(errors), setting


def _errors(
    solved: SolvedColumns, queries: HeldOut, n_validation: int, points: Sequence[Point]
) -> np.ndarray:
    validation = HeldOut(*(part[:n_validation] for part in queries)) if n_validation else None
    predicted, design, values = (part[n_validation:] for part in queries)
    vectors, shares = np.zeros((len(points), *predicted.shape[1:])), np.zeros((len(points), design.shape[1]))
    levels = np.zeros((len(points), values.shape[1]))
    for index, point in enumerate(points):
        for part in combine(solved, point.method, point.levels, point.sizes, validation):
            vectors[index, solved.place(part.size)] += part.vector
            shares[index] += part.offset.shares
        levels[index, [point.levels[0], -1]] = point.method.delta, -1
    # A model's error is its prediction, plus the query's baseline for a Δ method, less the target.
    known = np.hstack([predicted.reshape(len(design), -1), design, np.nan_to_num(values)])
    return np.abs(known @ np.hstack([vectors.reshape(len(points), -1), shares, levels]).T).mean(axis=0)


@partial(jax.jit, static_argnames="n_left_out")
def _solve_draws(
    kernel: Kernel,
    ridge: Float[Array, ""],
    features: Float[Array, "draws rows d"],
    tables: Float[Array, "draws rows columns"],
    counts: Int[Array, " counts"],
    queries: Float[Array, "queries d"],
    n_left_out: int,
) -> tuple[Array, ...]:
    """Each column's weights, left-out errors and predictions by count of rows, and each draw's status."""

    def solve(x: Array, table: Array) -> tuple[Array, ...]:
        targets, sizes = jnp.tile(table, len(counts)), jnp.repeat(counts, table.shape[1])
        weights, errors, _, ok = solve_columns(kernel, x, targets, sizes, ridge, n_left_out)
        parts = weights, errors, kernel_product(kernel, queries, x, weights)
        return *(part.reshape(len(part), len(counts), table.shape[1]) for part in parts), ok

    # Under `vmap` a kernel could skip none of its blocks, so a lone draw goes without.
    if len(features) == 1:
        return tuple(part[None] for part in solve(features[0], tables[0]))
    return jax.vmap(solve)(features, tables)


def training_seconds(kernel: Kernel, ridge: float, features: Float[np.ndarray, "rows d"]) -> float:
    """The wall time of one model's own fit on these rows, without its compilation."""
    arguments = (
        kernel,
        pad_rows(features, "edge"),
        pad_rows(features[:, :1]),
        np.array([len(features)]),
        np.float64(ridge),
    )
    compiled = solve_columns.lower(*arguments).compile()
    start = time.perf_counter()
    jax.block_until_ready(compiled(*arguments))
    return time.perf_counter() - start
