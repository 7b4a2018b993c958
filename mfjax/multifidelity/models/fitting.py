"""`fit`: from a dataset to a model, with offsets and hyperparameters taken from the training labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from mfjax.data import Dataset
from mfjax.data.offsets import Offset, design_of, elements_of
from mfjax.data.readers.reading import Source, as_dataset
from mfjax.errors import MfjaxError, about
from mfjax.multifidelity.checks.queries import Domain, advising
from mfjax.multifidelity.core.cholesky import TiledCholesky
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.core.methods import METHODS
from mfjax.multifidelity.descriptors import MOST_COMBINED, Descriptor, descriptor_for
from mfjax.multifidelity.models.model import Model
from mfjax.multifidelity.models.presets import recipe_for
from mfjax.multifidelity.models.record import Record
from mfjax.multifidelity.models.rows import Rows, checked_features, labelled_rows
from mfjax.multifidelity.models.selection import chosen_labels, kept_up, select, validation_labels
from mfjax.multifidelity.regression.columns import Columns
from mfjax.multifidelity.regression.family import sets_out_one_kernel
from mfjax.multifidelity.regression.gaps import fill_gaps
from mfjax.multifidelity.regression.ordering import sizes_of
from mfjax.multifidelity.regression.problem import Problem
from mfjax.multifidelity.regression.surrogate import learn
from mfjax.names import choose
from mfjax.runtime.precision import is_float32, require_precision

_NO_VALIDATION = "fit without a validation set"


def fit(
    data: Source,
    method: str | None = None,
    *,
    property: str | None = None,
    levels: Sequence[str] | str | None = None,
    descriptor: Descriptor | str | None = None,
    features: ArrayLike | None = None,
    kernel: Kernel | str | None = None,
    length_scale: float | None = None,
    ridge: float | None = None,
    validation: Source | None = None,
    sizes: Sequence[int] | Int[np.ndarray, " levels"] | None = None,
    inducing: int | None = None,
    preset: str | None = None,
    seed: int = 0,
) -> Model:
    """Fit one of `METHODS`, by default co-kriging, to one property of `data` and any forces that it has.

    Args:
        levels: Cheapest first and the target last; by default the data's own. `krr` reads the last alone,
            and `delta` the first and the last.
        descriptor: One of `DESCRIPTORS`, or a `Descriptor` whose float leaves are tuned from their values.
            The default, `combined`, has a sum of kernels, and keeps those that the labels call for.
        features: A row of your own for each frame, in place of a descriptor.
        kernel: One of `KERNELS`, or a `Kernel`, likewise. By default the best that suits the descriptor.
            Giving it, `length_scale`, `ridge` or over 8,192 frames makes the default descriptor one with
            a single kernel.
        length_scale: Chosen by the labels' likelihood when None, as is `ridge`.
        validation: Frames on which the o- methods fit their coefficients. Without it they use leave-one-out
            predictions at the frames that have the target level. Other methods do not read it.
        sizes: Use only a nested draw of this many labels at each level.
        inducing: Learn any level with more rows than this from the kernels of this many, the dearest
            first. A row is a value or a component of its forces. Other levels stay exact. Time and
            memory then grow linearly with the labels.
        preset: "paper" makes the defaults MFML, the Coulomb matrix, the paper's widths and constant offsets.
        seed: Decides that draw, and the rows on which the hyperparameters are tuned.
    """
    require_precision("A kernel model")
    data, validation = as_dataset(data), None if validation is None else as_dataset(validation)
    name, recipe = data.property_name(property), recipe_for(preset)
    chosen = METHODS[choose("method", method or recipe.method, METHODS)]
    labels, frames, elements = chosen_labels(data, name, levels), data.bare(), elements_of(data.numbers)
    labels = kept_up(labels) if levels is None and sizes is None and not chosen.delta else labels
    validation = validation if chosen.optimised else None
    own = None if features is None else checked_features(features, len(data))
    if own is not None and (descriptor is not None or validation or labels.force_mask.any()):
        raise MfjaxError(
            "Features of your own go with no descriptor, validation set or forces. Leave those out."
        )
    if inducing is not None and (inducing < 2 or is_float32()):
        raise MfjaxError("A fit on inducing points needs two or more of them, and float64.")
    length_scale, ridge = recipe.hyperparameters(name, kernel, length_scale, ridge)
    descriptor = recipe.descriptor if descriptor is None else descriptor

    # The memory is checked before anything else reads every frame.
    learned = labels.mask[:, chosen.learned_levels(len(labels.levels))].any(axis=1).sum()
    n_rows = int(learned if sizes is None else min(learned, max(sizes, default=0)))
    TiledCholesky.require_room(min(n_rows, inducing or n_rows), 0)
    selection = select(frames, labels, chosen, sizes, seed, own)
    held = None if validation is None else validation_labels(validation, name, selection, chosen)
    domain = Domain.of(selection.frames, elements)
    if validation is not None:
        # A frame that the model would refuse as a query must not shape its coefficients.
        with about("The validation set"), advising(_NO_VALIDATION):
            domain.check_composition(validation)
    owners, displacements, values = labelled_rows(selection.frames, selection.labels)
    TiledCholesky.require_room(min(len(owners), inducing or len(owners)), 0)
    if own is None:
        one_kernel = sets_out_one_kernel(kernel, length_scale, ridge) or len(selection.rows) > MOST_COMBINED
        others = filter(None, [validation])
        describer = descriptor_for(descriptor, selection.frames, *others, one_kernel=one_kernel)
        rows = Rows.of(describer, selection.frames, owners, displacements)
    else:
        rows = Rows(None, selection.frames, owners, None, own[selection.rows])

    def design(frames: Dataset) -> np.ndarray:
        return design_of(frames.numbers, elements)[:, : recipe.offset_terms]

    terms = rows.design(design(selection.frames))
    problem, points = Problem(rows.points, values, terms, owners, rows.coordinates, rows.frames.numbers), None
    family = replace(rows.family.given(kernel, length_scale, ridge), inducing=inducing)
    tuned = family.tuned(len(values))
    family = rows.tuned(
        family, lambda: Columns(fill_gaps(problem, family).values, terms).steps[:, chosen.delta :]
    )
    if family.descriptor is not None:
        rows = rows.described_by(family.descriptor)
        problem = replace(problem, points=rows.points)
        if validation is not None and held is not None:
            points = family.descriptor.describe(validation), design(validation), held.values
    surrogate = learn(problem, chosen, family, points)

    used, counts = [part for part in (selection.labels, held) if part is not None], Counter[str]()
    for part in used:
        counts.update(dict(zip(part.levels, part.mask.sum(axis=0).tolist(), strict=True)))
    cost = float(sum(part.costs[part.mask].sum() for part in used))
    record = Record(
        method=chosen.name,
        property_name=name,
        unit=labels.unit,
        definition=labels.definition,
        levels=tuple(counts),
        counts=tuple(counts.values()),
        n_validation=0 if validation is None else len(validation),
        n_estimated=int(sizes_of(selection.labels.mask).sum() - selection.labels.mask.sum()),
        n_forces=int(selection.labels.force_mask.sum()),
        cost=None if np.isnan(cost) else cost,
        tuned=tuned,
        float32=is_float32(),
    )
    baseline = (
        Offset.fit(design_of(selection.frames.numbers, elements), selection.labels.values[:, 0])
        if chosen.delta
        else None
    )
    model = Model(record, domain, rows.leading(inducing) if inducing else rows, surrogate, baseline)
    if validation is not None:
        with about("The validation set"), advising(_NO_VALIDATION):
            model.predict(validation)
    return model
