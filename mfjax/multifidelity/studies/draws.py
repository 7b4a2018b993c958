"""One factorisation for each draw, and from it the errors of every model."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.core.submodels import solve_columns
from mfjax.multifidelity.core.tiles import kernel_product
from mfjax.multifidelity.regression.columns import Columns, SolvedColumns
from mfjax.multifidelity.regression.combination import HeldOut, combine
from mfjax.multifidelity.regression.covariances import Against, is_assembled
from mfjax.multifidelity.regression.factoring import regress, with_enough_ridge
from mfjax.multifidelity.regression.family import BLOCK, Family, Setting
from mfjax.multifidelity.regression.slopes import Points, spelled_out
from mfjax.multifidelity.studies.points import Point
from mfjax.multifidelity.studies.samples import Sample
from mfjax.runtime.memory import require_memory

# Draws are batched until their factorisations add up to about this many multiplications.
_WORK_PER_BATCH = 2**27
# Draws share one kernel matrix if together they have at most this many times the rows of one.
_MOST_SHARED = 1.5
Errors = Float[np.ndarray, "properties points 2"]


class _Tabulated(Kernel):
    """A kernel whose rows are indices into its `table`."""

    table: Float[np.ndarray | Array, "rows columns"]

    def matrix(self, x: Float[ArrayLike, "m 1"], y: Float[ArrayLike, "n 1"]) -> Float[Array, "m n"]:
        return jnp.asarray(self.table)[jnp.asarray(x, int), jnp.asarray(y, int).T]


def draw_errors(
    family: Family,
    setting: Setting,
    pool: Sample,
    orders: Int[np.ndarray, "draws frames"],
    held: Sequence[Sample],
    points: Sequence[Point],
    means: Sequence[Float[np.ndarray, " levels"] | None],
) -> Iterator[tuple[Errors, Setting]]:
    """Draw by draw, each model's test MAE of values and of forces, and the setting, whose ridge may rise.

    The last of `held` is the test set, and any other is for validation. `means` are each property's offsets,
    as `Columns` takes them.
    """
    counts = sorted({size for point in points for size in point.sizes})
    n_validation, n_levels = sum(len(part.design) for part in held[:-1]), pool.values.shape[2]
    leave_out = not n_validation and any(point.method.optimised for point in points)
    draws, per_frame = list(map(pool.rows_of, orders)), np.bincount(pool.rows.owners)
    ends, n_rows = per_frame[orders].cumsum(axis=1), max(map(len, draws))
    design, labels = np.vstack([s.design for s in held]), np.hstack([s.values for s in held])
    n_left_out = min(n_rows, BLOCK) if leave_out else 0

    for some, kernel, features, queries in _batches(family, setting, pool, draws, held):
        columns = [
            [
                Columns(v[draws[i]], pool.design[draws[i]], mean)
                for v, mean in zip(pool.values, means, strict=True)
            ]
            for i in some
        ]
        tables = [np.hstack([*(c.table[:, :n_levels] for c in draw), draw[0].design]) for draw in columns]
        tables, sizes = (
            np.stack([_padded(table, n_rows) for table in tables]),
            ends[some][:, np.array(counts) - 1],
        )
        results, setting = with_enough_ridge(
            family, setting, partial(_attempt, kernel, (features, tables, sizes, queries, n_left_out))
        )
        for index, draw in enumerate(columns[: len(set(some))]):
            in_rows = [
                replace(p, sizes=tuple(ends[some[index], np.array(p.sizes) - 1].tolist())) for p in points
            ]
            errors = []
            for place, (own, values) in enumerate(zip(draw, labels, strict=True)):
                wanted = np.r_[
                    place * n_levels : (place + 1) * n_levels, len(draw) * n_levels : tables.shape[2]
                ]
                weights, left_out, predicted = (part[index][:, :, wanted] for part in results)
                grams = own.table.T @ weights[: len(own.table)].swapaxes(0, 1)
                solved = SolvedColumns(own, sizes[index].tolist(), grams, left_out)
                errors.append(_errors(solved, HeldOut(predicted, design, values), n_validation, in_rows))
            yield np.array(errors), setting


def _batches(
    family: Family, setting: Setting, pool: Sample, draws: list[np.ndarray], held: Sequence[Sample]
) -> Iterator[tuple[list[int], Kernel, Float[np.ndarray, "draws rows d"], Float[Array, "queries d"]]]:
    """Some draws, the last perhaps repeated, with a kernel, the features of their rows and the queries'."""
    kernel, points, n_rows = family.lift(setting.kernel), pool.rows.points, max(map(len, draws))
    theirs = [part.rows.points for part in held]
    if not is_assembled(kernel, points, *theirs):
        features, queries = spelled_out(points), jax.device_put(np.vstack(list(map(spelled_out, theirs))))
        size = int(np.clip(_WORK_PER_BATCH // (n_rows**2 * (n_rows + features.shape[1])), 1, len(draws)))
        for start in range(0, len(draws), size):
            some = np.arange(start, start + size).clip(max=len(draws) - 1).tolist()
            yield some, kernel, features[np.array([draws[i] for i in some])], queries
        return
    everything, table, known = np.unique(np.concatenate(draws)), None, None
    for index, draw in enumerate(draws):
        if table is None or len(everything) > _MOST_SHARED * n_rows:
            known = np.sort(draw) if len(everything) > _MOST_SHARED * n_rows else everything
            table = _table(kernel, setting, points[known], theirs)
        assert known is not None
        places = _padded(np.searchsorted(known, draw)[:, None], n_rows).astype(float)
        yield (
            [index],
            _Tabulated(table),
            places[None],
            jnp.arange(len(known), len(table), dtype=float)[:, None],
        )


def _table(kernel: Kernel, setting: Setting, points: Points, queries: Sequence[Points]) -> Array:
    """The kernel among `points`, with what their ridges have beyond the least, and then at the `queries`."""
    require_memory(24 * len(points) * (len(points) + sum(map(len, queries))), "A study", "Use fewer frames.")
    against, ridges = Against(kernel, points), setting.ridges(points)
    table = np.vstack([against(part) for part in (points, *queries)])
    table[np.diag_indices(len(points))] += ridges - _least_ridge(setting)
    return jax.device_put(table)


def _least_ridge(setting: Setting) -> float:
    return min(setting.ridge, setting.value_ridge or np.inf)


def _attempt(kernel: Kernel, arguments: tuple, setting: Setting) -> list[np.ndarray] | None:
    *results, ok = jax.device_get(_solve_draws(kernel, np.float64(_least_ridge(setting)), *arguments))
    return results if ok.all() else None


def _padded(rows: np.ndarray, count: int) -> np.ndarray:
    return np.pad(rows, [(0, count - len(rows)), (0, 0)])


def _errors(
    solved: SolvedColumns, queries: HeldOut, n_validation: int, points: Sequence[Point]
) -> Float[np.ndarray, "points 2"]:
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
    errors = np.abs(known @ np.hstack([vectors.reshape(len(points), -1), shares, levels]).T)
    is_value, of_forces = design[:, 0] != 0, np.full(len(points), np.nan)
    if not is_value.all():
        lacking = np.abs(levels) @ np.isnan(values[~is_value]).any(axis=0) > 0
        of_forces = np.where(lacking, np.nan, errors[~is_value].mean(axis=0))
    return np.column_stack([errors[is_value].mean(axis=0), of_forces])


@partial(jax.jit, static_argnames="n_left_out")
def _solve_draws(
    kernel: Kernel,
    ridge: Float[Array, ""],
    features: Float[Array, "draws rows d"],
    tables: Float[Array, "draws rows columns"],
    counts: Int[Array, "draws counts"],
    queries: Float[Array, "queries d"],
    n_left_out: int,
) -> tuple[Array, ...]:
    """Each column's weights, left-out errors and predictions by count of rows, and each draw's status."""

    def solve(x: Array, table: Array, counts: Array) -> tuple[Array, ...]:
        targets, sizes = jnp.tile(table, len(counts)), jnp.repeat(counts, table.shape[1])
        weights, errors, _, ok = solve_columns(kernel, x, targets, sizes, ridge, n_left_out)
        parts = weights, errors, kernel_product(kernel, queries, x, weights)
        return *(part.reshape(len(part), len(counts), table.shape[1]) for part in parts), ok

    # Under `vmap` a kernel could skip none of its blocks, so a lone draw goes without.
    if len(features) == 1:
        return tuple(part[None] for part in solve(features[0], tables[0], counts[0]))
    return jax.vmap(solve)(features, tables, counts)


def training_seconds(family: Family, setting: Setting, points: Points) -> float:
    """The wall time of one model's own fit on these rows. A fit before it pays for the compilation."""
    fit = partial(regress, family, setting, points, np.ones((len(points), 1)), np.array([len(points)]))
    fit()
    start = time.perf_counter()
    fit()
    return time.perf_counter() - start
