"""From a `Problem` to a fitted function with error bars, in plain arrays."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float, Int

from mfjax.data.offsets import Offset
from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.cholesky import TiledCholesky
from mfjax.multifidelity.core.expansions import SiteExpansion
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.core.methods import Method
from mfjax.multifidelity.core.mixtures import Grams
from mfjax.multifidelity.core.sites import parts_of
from mfjax.multifidelity.core.tiles import pad_rows, sharded_product
from mfjax.multifidelity.regression import inducing
from mfjax.multifidelity.regression.columns import Columns, Part, SolvedColumns
from mfjax.multifidelity.regression.combination import HeldOut, combine, step_grams
from mfjax.multifidelity.regression.covariances import Against, is_assembled
from mfjax.multifidelity.regression.errors.calibration import ForceLaw, Law
from mfjax.multifidelity.regression.errors.curves import Decay, decay_of
from mfjax.multifidelity.regression.errors.validation import Group, cross_validated
from mfjax.multifidelity.regression.errors.variances import Variances
from mfjax.multifidelity.regression.factoring import kernel_sum, regress
from mfjax.multifidelity.regression.family import BLOCK, Family, Setting
from mfjax.multifidelity.regression.gaps import fill_gaps
from mfjax.multifidelity.regression.problem import Problem
from mfjax.multifidelity.regression.slopes import Points, Slopes, spelled_out, strips_of
from mfjax.multifidelity.regression.tuning.choice import Tuning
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


class Prospects(NamedTuple):
    """What a plan reads of a new fit: each part's `Decay` and optimism, and co-kriging's `Grams`."""

    decays: list[Decay]
    optimism: Float[np.ndarray, " parts"]
    grams: Grams | None


class Surrogate(eqx.Module):
    """A sum of `offsets` and `expansions`, with the cross-validated MAE of the whole and RMSE of each part.

    There is an offset and a part for each learned level. `offsets_error` is the MAE of the offsets alone,
    and `approximation_error` the MAE that any inducing points leave on the other training rows.
    `force_error` is the MAE of a Cartesian component of the target's forces, and `new_error` that of frames
    whose whole neighbourhood was left out. Either may be NaN.

    The variances that the rows with `places` leave give a deviation, which `law` makes an error bar.
    `held_out` has the target frames' labels and offsets, and their predictions in near and in far folds.
    """

    expansions: tuple[Expansion, ...]
    offsets: tuple[Offset, ...]
    part_errors: Float[np.ndarray, " parts"]
    error: float
    offsets_error: float
    approximation_error: float
    force_error: float = np.nan
    new_error: float = np.nan
    places: Int[np.ndarray, " placed"] = eqx.field(default_factory=lambda: np.arange(BLOCK))
    law: Law = eqx.field(default_factory=Law)
    force_law: ForceLaw | None = None
    held_out: Float[np.ndarray, "targets 4"] | None = None
    prospects: Prospects | None = None

    def mean(self, family: Family, points: Points) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """A function of the queries' features and design, given the training rows."""
        products = [_product(family.lift(e.setting.kernel), *e.contracted(points)) for e in self.expansions]

        def at(queries: np.ndarray, design: np.ndarray) -> np.ndarray:
            learned = sum(product(queries)[:, 0] for product in products)
            return learned + design @ np.sum([offset.shares for offset in self.offsets], axis=0)

        return at

    def deviations(self, family: Family, points: Points) -> Callable[[np.ndarray], np.ndarray]:
        """A function of the queries' features, which `std` and `force_std` turn into error bars."""
        shapes = [
            Variances(family.lift(e.setting.kernel), e.setting, points, e.sizes, self.places)
            for e in self.expansions
        ]
        return lambda queries: np.sqrt(
            sum(shape(queries) @ e.amplitudes for shape, e in zip(shapes, self.expansions, strict=True))
        )

    def std(self, deviations: np.ndarray, design: np.ndarray) -> Float[np.ndarray, " queries"]:
        """It is infinite if the labels were too few to measure an error."""
        total = np.sqrt(self.law(deviations) ** 2 + sum(offset.doubt(design) ** 2 for offset in self.offsets))
        return np.where(np.isnan(total), np.inf, total)

    def force_std(self, deviations: np.ndarray, numbers: np.ndarray) -> Float[np.ndarray, "queries atoms 3"]:
        """Likewise, and if the target level had no forces. Padding gets zero."""
        bars = self.force_law(deviations, numbers) if self.force_law else np.nan
        return np.where(numbers > 0, np.where(np.isnan(bars), np.inf, bars), 0)[:, :, None].repeat(3, axis=2)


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
    groups.insert(0, Group(shared, solved._replace(weights=weights)))
    surrogate = _assembled(problem, family, regressions, parts, groups, method)
    error, plain = surrogate.error, surrogate.offsets_error
    if family.ridge is not None and error > 10 * plain + 1e-9 * np.nanmax(np.abs(problem.values)):
        raise MfjaxError(
            f"With the ridge {family.ridge:g}, the cross-validated error ({error:.3g}) is far above that of "
            f"the offsets alone ({plain:.3g}). Raise the ridge, or omit it and any preset to have it tuned."
        )
    return surrogate


def _own_settings(tuning: Tuning, shared: Setting, columns: Columns, parts: Sequence[Part]) -> list[Group]:
    """The dearer parts that gain from hyperparameters of their own, each with a factor of its own."""
    groups = []
    for index, part in enumerate(parts[1:], start=1):
        x, term = tuning.points[: part.size], columns.table[: part.size] @ part.vector
        if (setting := tuning.own(shared, term)) is not shared:
            solved = regress(
                tuning.family, setting, x, term[:, None], np.array([part.size]), judges={0: part.size}
            )
            groups.append(Group([index], solved))
    return groups


def _assembled(
    problem: Problem,
    family: Family,
    regressions: SolvedColumns,
    parts: Sequence[Part],
    groups: Sequence[Group],
    method: Method,
) -> Surrogate:
    columns, points, is_value = regressions.columns, problem.points, problem.design[:, 0] > 0
    found = cross_validated(problem, family, columns, parts, groups, method)._asdict()
    amplitudes, expansions, decays, misfits = found.pop("amplitudes"), [], {}, []
    for members, solved in groups:
        weights, setting, exact = solved.weights, solved.setting, len(solved.weights)
        sizes = tuple(parts[index].size for index in members)
        expansions.append(Expansion(setting, weights.sum(axis=1), sizes, amplitudes[members]))
        for index, size, own in zip(members, sizes, weights.T, strict=True):
            term = columns.table[:size] @ parts[index].vector
            decays[index] = decay_of(
                solved.factor, term[:exact], is_value[:size][:exact], parts[index].offset.leverage
            )
            if len(others := exact + np.flatnonzero(is_value[exact:size])[: 2 * BLOCK]):
                fitted = kernel_sum(family.lift(setting.kernel), points[others], points, own[:, None])
                misfits.append(np.abs(fitted[:, 0] - term[others]).mean())
    grams = step_grams(regressions, [part.size for part in parts])[1] if method.cokriging else None
    return Surrogate(
        tuple(expansions),
        tuple(part.offset for part in parts),
        approximation_error=float(np.linalg.norm(misfits)),
        prospects=Prospects([decays[index] for index in range(len(parts))], found.pop("optimism"), grams),
        **found,
    )
