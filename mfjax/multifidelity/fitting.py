"""`fit`: from a dataset to a model, with offsets and hyperparameters taken from the training labels."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Float, Int

from mfjax.data import Dataset, Labels
from mfjax.data.reading import split_levels
from mfjax.errors import MfjaxError, about, require_float64
from mfjax.multifidelity import screening
from mfjax.multifidelity.choices import choose
from mfjax.multifidelity.cholesky import TiledCholesky
from mfjax.multifidelity.composition import elements_of
from mfjax.multifidelity.descriptors import DESCRIPTORS, Descriptor
from mfjax.multifidelity.domain import Domain
from mfjax.multifidelity.kernels import KERNELS, Kernel
from mfjax.multifidelity.methods import METHODS, Method
from mfjax.multifidelity.model import Model
from mfjax.multifidelity.offsets import Offset
from mfjax.multifidelity.record import Record
from mfjax.multifidelity.submodels import fit_coefficients
from mfjax.multifidelity.tiles import kernel_product, pad_rows
from mfjax.multifidelity.training import Table, hold_out, labels_at, select
from mfjax.multifidelity.tuning import solve_padded, tune


def fit(
    data: Dataset,
    method: str = "mfml",
    *,
    property: str | None = None,
    levels: Sequence[str] | str | None = None,
    descriptor: str | None = None,
    kernel: str = "matern",
    length_scale: float | None = None,
    ridge: float | None = None,
    validation: Dataset | None = None,
    sizes: Sequence[int] | Int[np.ndarray, " levels"] | None = None,
    seed: int = 0,
) -> Model:
    """Fit one of `METHODS` to one property of `data`.

    Args:
        levels: Cheapest first and the target last; by default the data's own. `krr` reads the last alone,
            and `delta` the first and the last.
        descriptor: One of `DESCRIPTORS`. The default ignores the order of the atoms.
        kernel: One of `KERNELS`.
        length_scale: Chosen by leave-one-out error when None, as is `ridge`.
        validation: Frames on which the o- methods fit their coefficients. Without it they hold out some of
            the frames that have the target level. Other methods do not read it.
        sizes: Use only a nested draw of this many labels at each level.
        seed: Decides that draw, the held-out frames and the rows on which the hyperparameters are tuned.
    """
    require_float64("A kernel model")
    chosen, kernel = METHODS[choose("method", method, METHODS)], choose("kernel", kernel, KERNELS)
    descriptor = choose("descriptor", descriptor or "bag-of-bonds", DESCRIPTORS)
    if not (length_scale is None or 0 < length_scale < np.inf) or not (ridge is None or 0 <= ridge < np.inf):
        raise MfjaxError(
            "The length scale must be positive and the ridge not negative. Omit them to have them tuned."
        )
    name = data.property_name(property)
    labels = data.labels[name]
    if levels is not None:
        labels = labels.at(split_levels(levels) if isinstance(levels, str) else levels)
    frames = replace(data, labels={}, hamiltonians={})
    validation = validation if chosen.optimised else None
    layout = DESCRIPTORS[descriptor].covering(frames, *([validation] if validation else []))
    table = select(frames, labels, chosen, layout, sizes, seed)
    TiledCholesky.require_room(*table.features.shape)
    n_levels, elements = len(table.sizes), elements_of(data)

    # Each learned level is the one below it plus a term, and each term has its own offset.
    steps = _terms(table.labels, chosen)
    offsets = tuple(Offset.fit(table.frames, step, elements) for step in steps.T)
    baseline = Offset.fit(table.frames, table.labels.values[:, 0], elements) if chosen.delta else None

    def centred(part: Table) -> Float[np.ndarray, "frames terms"]:
        return _terms(part.labels, chosen) - np.column_stack([offset(part.frames) for offset in offsets])

    tuned = tuple(
        key for key, value in {"length_scale": length_scale, "ridge": ridge}.items() if value is None
    )
    width, damping = length_scale, ridge
    if width is None or damping is None:
        width, damping = tune(KERNELS[kernel], table.features, centred(table), width, damping)

    counts, costs, held = table.sizes, [table.labels.costs[table.labels.mask]], None
    if validation is not None:
        with about("The validation set"):
            held = _validation_table(validation, name, table, chosen, layout)
        counts[[0, -1]] += len(validation) * np.array([chosen.delta or n_levels == 1, True])
        costs.append(held.labels.costs.ravel())
    elif chosen.optimised:
        table, held = hold_out(table, len(chosen.signs(n_levels)))
    wanted = None
    if held is not None:
        chosen.require_validation_points(len(held.frames), n_levels)
        values = held.labels.values
        wanted = (
            held.features,
            values[:, -1] - chosen.delta * values[:, 0] - sum(o(held.frames) for o in offsets),
        )

    terms = centred(table)
    weights, error, damping = _solve(
        KERNELS[kernel](width), table, terms, chosen, damping, ridge is None, wanted
    )
    spread, cost = float(np.nanmean(np.abs(terms.sum(axis=1)))), float(np.concatenate(costs).sum())
    if not tuned[1:] and error > 10 * spread + 1e-9 * np.nanmax(np.abs(steps)):
        raise MfjaxError(
            f"With the length scale {width:g} and the ridge {damping:g}, the leave-one-out error ({error:.3g}) is far "
            f"above that of the offsets alone ({spread:.3g}). Raise the ridge, or omit both to have them tuned."
        )
    record = Record(
        method=chosen.name,
        property_name=name,
        unit=labels.unit,
        definition=labels.definition,
        levels=table.labels.levels,
        counts=tuple(counts.tolist()),
        n_validation=0 if held is None else len(held.frames),
        cost=None if np.isnan(cost) else cost,
        descriptor=descriptor,
        kernel=kernel,
        length_scale=float(width),
        ridge=float(damping),
        tuned=tuned,
        error=error,
        spread=spread,
    )
    model = Model(
        record, Domain.of(table.frames, elements, layout.covering(table.frames)), weights, offsets, baseline
    )
    if validation is not None and held is not None:
        with about("The validation set"):
            model.predict(validation)
    return model


def _terms(labels: Labels, method: Method) -> Float[np.ndarray, "frames terms"]:
    """The cheapest learned level, less any baseline, and then each level less the one below."""
    return np.diff(labels.values, axis=1) if method.delta else np.diff(labels.values, axis=1, prepend=0)


def _validation_table(data: Dataset, name: str, training: Table, method: Method, layout: Descriptor) -> Table:
    levels = training.labels.levels[:1] * method.delta + training.labels.levels[-1:]
    labels = labels_at(data, name, levels, training.labels.unit, training.frames)
    frames = replace(data, labels={}, hamiltonians={})
    screening.check_values(frames, labels)
    table, seen = Table(frames, layout.describe(frames), labels), set(training.keys())
    for frame, key in zip(frames.ids, table.keys(), strict=True):
        if key in seen:
            raise MfjaxError(f"Frame {frame} is also a training frame. Remove it from one of the two sets.")
    return table


def _solve(
    kernel: Kernel,
    table: Table,
    terms: Float[np.ndarray, "frames terms"],
    method: Method,
    ridge: float,
    may_raise_ridge: bool,
    validation: tuple[Float[np.ndarray, "points d"], Float[np.ndarray, " points"]] | None,
) -> tuple[Float[np.ndarray, " frames"], float, float]:
    """The weights, their leave-one-out MAE at the target level, and the ridge that was used."""
    level, subset = method.sub_models(len(table.sizes))
    targets, sizes = terms.cumsum(axis=1)[:, level - level[0]], table.sizes[subset]
    while True:
        weights, errors, ok = solve_padded(kernel, table.features, targets, sizes, ridge)
        if ok:
            break
        # A ridge that served the tuning block can be too small for all the rows.
        if not may_raise_ridge or ridge > 1:
            raise MfjaxError(
                f"The kernel matrix cannot be factored with the ridge {ridge:g} and the length scale "
                f"{float(kernel.length_scale):g}. Raise the ridge, or omit it to have it tuned."
            )
        ridge *= 100
    coefficients = method.signs(len(table.sizes))
    if validation is not None:
        points, wanted = validation
        predicted = kernel_product(
            kernel, pad_rows(points, "edge"), pad_rows(table.features, "edge"), pad_rows(weights)
        )
        arguments = np.asarray(predicted)[: len(points)], wanted, coefficients, sizes
        coefficients = np.asarray(fit_coefficients(*jax.device_put(arguments)))
    rows = min(len(errors), sizes.min())
    left_out = (targets[:rows] + errors[:rows]) @ coefficients - terms[:rows].sum(axis=1)
    return weights @ coefficients, float(np.abs(left_out).mean()), ridge
