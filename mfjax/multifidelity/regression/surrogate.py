"""From a `Problem` to a fitted function with error bars, in plain arrays."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float

from mfjax.data.offsets import Offset
from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.cholesky import TiledCholesky
from mfjax.multifidelity.core.expansions import SiteExpansion
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.core.methods import Method
from mfjax.multifidelity.core.sites import parts_of
from mfjax.multifidelity.core.tiles import pad_rows, sharded_product
from mfjax.multifidelity.regression import inducing
from mfjax.multifidelity.regression.columns import Columns, Part, SolvedColumns
from mfjax.multifidelity.regression.combination import HeldOut, combine
from mfjax.multifidelity.regression.covariances import Against, is_assembled
from mfjax.multifidelity.regression.factoring import Regression, kernel_sum, regress
from mfjax.multifidelity.regression.family import BLOCK, Family, Setting
from mfjax.multifidelity.regression.gaps import fill_gaps
from mfjax.multifidelity.regression.problem import Problem
from mfjax.multifidelity.regression.slopes import Points, Slopes, features_of, spelled_out, strips_of
from mfjax.multifidelity.regression.tuning.choice import Tuning
from mfjax.multifidelity.regression.uncertainty import (
    calibration,
    fold_residuals,
    force_error,
    left_out_rows,
    variances,
)
from mfjax.runtime.blas import serial_blas
from mfjax.runtime.devices import gather


class Expansion(eqx.Module):
    """Σᵢ wᵢ k(query, xᵢ) over the leading rows: the sum of the parts that share one setting.

    The parts have `sizes` rows, and `amplitudes` turn the kernel's variances into those of their errors.
    """

    setting: Setting
    weights: Float[np.ndarray, " rows"]
    sizes: tuple[int, ...] = eqx.field(static=True)
    amplitudes: Float[np.ndarray, " parts"]

    def contracted(self, points: Points) -> tuple[Points, Float[np.ndarray, " frames"]]:
        """The same sum with one row and weight for each frame."""
        if isinstance(points, Slopes):
            return (rows := points.contracted(self.weights)), np.ones(len(rows))
        return points[: len(self.weights)], self.weights

    def by_site(self, family: Family, points: Points) -> list[SiteExpansion]:
        """The same sum for one query at a time."""
        rows, weights = self.contracted(points)
        arrays = (
            (rows, weights, None)
            if isinstance(rows, np.ndarray)
            else (rows.features[rows.owners], rows.shares, rows.tangents())
        )
        parts = parts_of(family.lift(self.setting.kernel))
        present = (own for own in parts if np.any(own[0].sites(arrays[0][:, own[1]], first=False).kinds))
        return [SiteExpansion.of(*part, *arrays) for part in present]


class Surrogate(eqx.Module):
    """A sum of `offsets` and `expansions`, with the cross-validated MAE of the whole and RMSE of each part.

    There is an offset and a part for each learned level. `offsets_error` is the MAE of the offsets alone,
    and `approximation_error` the MAE that any inducing points leave on the other training rows.
    `force_error` is the MAE of a Cartesian component of the target's forces, or NaN.
    """

    expansions: tuple[Expansion, ...]
    offsets: tuple[Offset, ...]
    part_errors: Float[np.ndarray, " parts"]
    error: float
    offsets_error: float
    approximation_error: float
    force_error: float = np.nan

    def mean(self, family: Family, points: Points) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """A function of the queries' features and design, given the training rows."""
        products = [_product(family.lift(e.setting.kernel), *e.contracted(points)) for e in self.expansions]

        def at(queries: np.ndarray, design: np.ndarray) -> np.ndarray:
            learned = sum(product(queries)[:, 0] for product in products)
            return learned + design @ np.sum([offset.shares for offset in self.offsets], axis=0)

        return at

    def std(self, family: Family, points: Points) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """As `mean`. It is infinite if the labels were too few to measure an error."""
        shapes = [
            variances(family.lift(e.setting.kernel), e.setting, points, e.sizes) for e in self.expansions
        ]

        def at(queries: np.ndarray, design: np.ndarray) -> np.ndarray:
            learned = sum(
                shape(queries) @ e.amplitudes for shape, e in zip(shapes, self.expansions, strict=True)
            )
            total = np.sqrt(learned + sum(offset.doubt(design) ** 2 for offset in self.offsets))
            return np.where(np.isnan(total), np.inf, total)

        return at


def _product(kernel: Kernel, points: Points, weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """K(queries, points) @ weights, with the queries divided among all devices."""
    if not is_assembled(kernel, points):
        return sharded_product((kernel, pad_rows(spelled_out(points), "edge"), pad_rows(weights[:, None])))
    strips = strips_of(points)
    devices = [[Against(kernel, points[strip]) for strip in strips] for _ in range(jax.device_count())]

    def at(queries: np.ndarray) -> np.ndarray:
        def on_device(place: int) -> Iterator[list[np.ndarray]]:
            if len(own := np.array_split(queries, len(devices))[place]):
                parts = zip(devices[place], strips, strict=True)
                yield [np.sum([against(own) @ weights[strip, None] for against, strip in parts], axis=0)]

        return np.concatenate([part for (part,) in gather(on_device)])

    return at


class _Group(NamedTuple):
    """The parts that share a setting, by index, and their regression with a column for each."""

    members: list[int]
    solved: Regression


def learn(
    problem: Problem, method: Method, family: Family, validation: tuple[np.ndarray, ...] | None = None
) -> Surrogate:
    """Tune, fit and cross-validate. `validation` holds the features, design and labels of further frames."""
    n_rows, n_features = problem.points.shape
    copies = 2 if family.is_combined or family.has_slopes else 1
    TiledCholesky.require_room(family.exact_rows(n_rows), n_features, copies)
    if family.exact_rows(n_rows) < n_rows:
        inducing.require_room(family.exact_rows(n_rows), int(problem.owners.max()) + 1, n_features)
    problem = fill_gaps(problem, family)
    points, sizes, tuning = problem.points, problem.sizes.tolist(), Tuning(family, problem.points)
    columns, counts = Columns(problem.values, problem.design), sorted(set(sizes[method.delta :]))
    width = columns.table.shape[1]
    solved = regress(
        family,
        tuning.shared(columns.steps[:, method.delta :]),
        points,
        np.tile(columns.table, len(counts)),
        np.repeat(counts, width),
        leave_out=method.optimised and validation is None,
        judges=dict(list(enumerate(sizes))[method.delta :]),
    )
    weights, errors = (part.reshape(-1, len(counts), width) for part in solved[:2])
    grams = np.einsum("kakb->kab", solved.products.reshape(len(counts), width, len(counts), width))
    regressions, held = SolvedColumns(columns, counts, grams, errors), None
    if validation is not None:
        predicted = kernel_sum(family.lift(solved.setting.kernel), validation[0], points, solved.weights)
        held = HeldOut(predicted.reshape(-1, len(counts), width), *validation[1:])
    parts = combine(regressions, method, range(len(sizes)), sizes, held)

    groups = _own_settings(tuning, solved.setting, columns, parts) if method.cokriging else []
    shared = [index for index in range(len(parts)) if not any(index in group.members for group in groups)]
    weights = np.column_stack(
        [weights[:, regressions.place(parts[i].size)] @ parts[i].vector for i in shared]
    )
    groups.insert(0, _Group(shared, solved._replace(weights=weights)))
    surrogate = _cross_validated(problem, family, columns, parts, groups, method)
    error, plain = surrogate.error, surrogate.offsets_error
    if family.ridge is not None and error > 10 * plain + 1e-9 * np.nanmax(np.abs(problem.values)):
        raise MfjaxError(
            f"With the ridge {family.ridge:g}, the cross-validated error ({error:.3g}) is far above that of "
            f"the offsets alone ({plain:.3g}). Raise the ridge, or omit it and any preset to have it tuned."
        )
    return surrogate


def _own_settings(tuning: Tuning, shared: Setting, columns: Columns, parts: Sequence[Part]) -> list[_Group]:
    """The dearer parts that gain from hyperparameters of their own, each with a factor of its own."""
    groups = []
    for index, part in enumerate(parts[1:], start=1):
        x, term = tuning.points[: part.size], columns.table[: part.size] @ part.vector
        if (setting := tuning.own(shared, term)) is not shared:
            solved = regress(
                tuning.family, setting, x, term[:, None], np.array([part.size]), judges={0: part.size}
            )
            groups.append(_Group([index], solved))
    return groups


@serial_blas()
def _cross_validated(
    problem: Problem,
    family: Family,
    columns: Columns,
    parts: Sequence[Part],
    groups: Sequence[_Group],
    method: Method,
) -> Surrogate:
    left_out = left_out_rows(problem)
    scored = np.flatnonzero(problem.design[left_out, 0])[:BLOCK]
    rows, expansions = left_out[scored], []
    all_residuals, shapes = np.zeros((len(left_out), len(parts))), np.zeros((len(rows), len(parts)))
    misfits = []
    for members, (weights, _, _, factor, induced, setting) in groups:
        kernel, sizes = family.lift(setting.kernel), tuple(parts[index].size for index in members)
        found = fold_residuals(factor, weights, sizes, left_out, problem.folds[left_out])
        for column, part in enumerate(parts[index] for index in members):
            if part.size in induced:
                x, y, w = problem.points, columns.table @ part.vector[:, None], weights[:, [column]]
                own = left_out[left_out < part.size]
                found[: len(own), [column]] = induced[part.size].fold_residuals(
                    x[own], y[own], w, problem.folds[own]
                )
                if len(others := len(w) + np.flatnonzero(problem.design[len(w) : part.size, 0])[: 2 * BLOCK]):
                    misfits.append(np.abs(kernel_sum(kernel, x[others], x, w) - y[others]).mean())
        all_residuals[:, members] = found
        shape = variances(kernel, setting, problem.points, sizes)
        shapes[:, members] = shape(features_of(problem.points, rows), (problem.folds[rows], problem.folds))
        expansions.append(Expansion(setting, weights.sum(axis=1), sizes, np.ones(len(sizes))))

    # The offsets saw the rows that were left out, which shrinks each error by about one less their leverage.
    optimism = np.array([1 - part.offset.leverage if part.offset.leverage < 1 else np.nan for part in parts])
    at_target, offsets = rows < parts[-1].size, tuple(part.offset for part in parts)
    wanted = columns.difference((method.delta - 1, problem.values.shape[1] - 1))[left_out]
    wanted = wanted - sum(offset(problem.design[left_out]) for offset in offsets)
    unfitted = wanted - columns.table[left_out] @ sum(part.vector for part in parts)
    residuals = all_residuals[scored]
    errors = unfitted[scored[at_target]] + residuals[at_target] @ (1 / optimism)
    slopes = (problem.design[left_out, 0] == 0) & (left_out < parts[-1].size)

    counts = (~np.isnan(residuals)).sum(axis=0) * optimism**2
    squares = np.nan_to_num(residuals) ** 2
    amplitudes = (squares / shapes).sum(axis=0) / counts
    amplitudes *= calibration(errors, np.sqrt(shapes[at_target] @ amplitudes)) ** 2
    return Surrogate(
        tuple(replace(e, amplitudes=amplitudes[g.members]) for e, g in zip(expansions, groups, strict=True)),
        offsets,
        np.sqrt(squares.sum(axis=0) / counts),
        float(np.abs(errors).mean()),
        float(np.abs(wanted[scored[at_target]]).mean() / optimism[-1]),
        float(np.linalg.norm(misfits)),
        force_error(problem, left_out[slopes], unfitted[slopes] + all_residuals[slopes].sum(axis=1)),
    )
