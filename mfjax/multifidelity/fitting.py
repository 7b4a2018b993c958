"""`fit`: from a dataset to a model, with offsets and hyperparameters taken from the training labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Float, Int

from mfjax.data import Dataset
from mfjax.data.reading import split_levels
from mfjax.errors import MfjaxError, about, require_float64
from mfjax.multifidelity.choices import choose
from mfjax.multifidelity.cholesky import TiledCholesky
from mfjax.multifidelity.coefficients import fit_coefficients, shrink_coefficients
from mfjax.multifidelity.composition import elements_of
from mfjax.multifidelity.descriptors import DESCRIPTORS
from mfjax.multifidelity.domain import Domain
from mfjax.multifidelity.gaps import fill_gaps
from mfjax.multifidelity.kernels import KERNELS
from mfjax.multifidelity.methods import METHODS, Method
from mfjax.multifidelity.model import Model
from mfjax.multifidelity.offsets import Offset
from mfjax.multifidelity.record import Record
from mfjax.multifidelity.regression import BLOCK, evaluate, regress
from mfjax.multifidelity.training import Table, select, validation_table
from mfjax.multifidelity.tuning import Setting, tune


def fit(
    data: Dataset,
    method: str = "mfml",
    *,
    property: str | None = None,
    levels: Sequence[str] | str | None = None,
    descriptor: str | None = None,
    kernel: str | None = None,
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
        kernel: One of `KERNELS`. None means Matérn if a length scale is given, and else the better of
            Matérn and Laplacian.
        length_scale: Chosen by leave-one-out error when None, as is `ridge`.
        validation: Frames on which the o- methods fit their coefficients. Without it they use leave-one-out
            predictions at the frames that have the target level. Other methods do not read it.
        sizes: Use only a nested draw of this many labels at each level.
        seed: Decides that draw, and the rows on which the hyperparameters are tuned.
    """
    require_float64("A kernel model")
    chosen = METHODS[choose("method", method, METHODS)]
    kernel = kernel and choose("kernel", kernel, KERNELS)
    descriptor = choose("descriptor", descriptor or "bag-of-bonds", DESCRIPTORS)
    if not (length_scale is None or 0 < length_scale < np.inf) or not (ridge is None or 0 <= ridge < np.inf):
        raise MfjaxError(
            "The length scale must be positive and the ridge not negative. Omit them to tune them."
        )
    name = data.property_name(property)
    labels = data.labels[name]
    if levels is not None:
        labels = labels.at(split_levels(levels) if isinstance(levels, str) else levels)
    frames, elements = replace(data, labels={}, hamiltonians={}), elements_of(data)
    validation = validation if chosen.optimised else None
    layout = DESCRIPTORS[descriptor].covering(frames, *([validation] if validation else []))
    given = select(frames, labels, chosen, layout, sizes, seed)
    TiledCholesky.require_room(*given.features.shape)
    held = None if validation is None else validation_table(validation, name, given, chosen, layout)
    table = fill_gaps(given)

    # The target is the cheapest learned level plus a step to each next one. Each term has its own offset.
    values = table.labels.values
    steps = np.diff(values, axis=1) if chosen.delta else np.diff(values, axis=1, prepend=0)
    offsets = tuple(Offset.fit(table.frames, step, elements) for step in steps.T)
    terms = steps - np.column_stack([offset(table.frames) for offset in offsets])
    setting = tune(table.features, terms, kernel, length_scale, ridge)
    weights, error, used_ridge = _combine(table, terms, offsets, chosen, setting, ridge is None, held)

    spread = float(np.nanmean(np.abs(terms.sum(axis=1))))
    # The offsets saw the rows that were left out, which shrinks each error by about one less their leverage.
    optimism = 1 - offsets[-1].leverage or np.nan
    used = [part.labels for part in (given, held) if part is not None]
    counts = Counter[str]()
    for part in used:
        counts.update(dict(zip(part.levels, part.mask.sum(axis=0).tolist(), strict=True)))
    cost = float(sum(part.costs[part.mask].sum() for part in used))
    omitted = {"kernel": kernel or length_scale, "length_scale": length_scale, "ridge": ridge}
    record = Record(
        method=chosen.name,
        property_name=name,
        unit=labels.unit,
        definition=labels.definition,
        levels=tuple(counts),
        counts=tuple(counts.values()),
        n_validation=0 if held is None else len(held.frames),
        n_estimated=int(table.labels.mask.sum() - given.labels.mask.sum()),
        cost=None if np.isnan(cost) else cost,
        descriptor=descriptor,
        kernel=setting.kernel,
        length_scale=float(setting.length_scale),
        ridge=float(used_ridge),
        tuned=tuple(key for key, value in omitted.items() if value is None),
        error=error / optimism,
        spread=spread / optimism,
    )
    domain = Domain.of(table.frames, elements, layout.covering(table.frames))
    baseline = Offset.fit(table.frames, values[:, 0], elements) if chosen.delta else None
    model = Model(record, domain, weights, offsets, baseline)
    if validation is not None:
        # A frame that the model would refuse as a query must not have shaped its coefficients.
        with about("The validation set"):
            model.predict(validation)
    if ridge is not None and error > 10 * spread + 1e-9 * np.nanmax(np.abs(steps)):
        raise MfjaxError(
            f"With the ridge {ridge:g}, the leave-one-out error ({error:.3g}) is far above that of the "
            f"offsets alone ({spread:.3g}). Raise the ridge, or omit it to have it tuned."
        )
    return model


def _combine(
    table: Table,
    terms: Float[np.ndarray, "frames terms"],
    offsets: tuple[Offset, ...],
    method: Method,
    setting: Setting,
    may_raise_ridge: bool,
    held: Table | None,
) -> tuple[Float[np.ndarray, " frames"], float, float]:
    """The one weight vector, its leave-one-out MAE at the target level, and the ridge that was used."""
    level, subset = method.sub_models(len(table.sizes))
    targets, sizes = terms.cumsum(axis=1)[:, level - level[0]], table.sizes[subset]
    kernel, signs = KERNELS[setting.kernel](setting.length_scale), method.signs(len(table.sizes))
    solved = regress(kernel, table.features, targets, sizes, setting.ridge, may_raise_ridge=may_raise_ridge)
    rows = slice(min(BLOCK, sizes.min()))
    left_out, truth = targets[rows] + solved.left_out_errors[rows], terms[rows].sum(axis=1)

    coefficients, errors = signs, left_out @ signs - truth
    if held is not None:
        values = held.labels.values
        wanted = values[:, -1] - method.delta * values[:, 0] - sum(offset(held.frames) for offset in offsets)
        predicted = evaluate(kernel, held.features, table.features, solved.weights)
        coefficients = np.asarray(fit_coefficients(*jax.device_put((predicted, wanted, signs, sizes))))
        errors = left_out @ coefficients - truth
    elif method.optimised:
        coefficients, errors = shrink_coefficients(left_out, truth, signs)
    return solved.weights @ coefficients, float(np.abs(errors).mean()), solved.ridge
