"""`curves`: from a dataset to a study."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd

from mfjax.data import Dataset
from mfjax.data.composition import formulas_of
from mfjax.data.offsets import design_of
from mfjax.data.readers.reading import Source, as_dataset
from mfjax.data.units import is_energy
from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.cholesky import TiledCholesky
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.descriptors import MOST_COMBINED, Descriptor, descriptor_for
from mfjax.multifidelity.models.presets import recipe_for
from mfjax.multifidelity.models.rows import Rows
from mfjax.multifidelity.objects import parameters_of
from mfjax.multifidelity.regression.columns import Columns
from mfjax.multifidelity.regression.family import Family, Setting, sets_out_one_kernel
from mfjax.multifidelity.regression.ordering import nested_order
from mfjax.multifidelity.regression.tuning.choice import tune
from mfjax.multifidelity.studies.draws import draw_errors, training_seconds
from mfjax.multifidelity.studies.points import DEFAULT_ROWS, Counts, Point, list_points
from mfjax.multifidelity.studies.samples import Sample
from mfjax.multifidelity.studies.splits import Split, hold_out
from mfjax.multifidelity.studies.study import Study
from mfjax.names import split_names
from mfjax.runtime.precision import require_precision


def curves(
    data: Source,
    test: Source | None = None,
    validation: Source | None = None,
    *,
    properties: Sequence[str] | str | None = None,
    levels: Sequence[str] | str | None = None,
    methods: Sequence[str] | str | None = None,
    sizes: Counts | None = None,
    growth: Sequence[float] | float = 2,
    draws: int | None = None,
    costs: Sequence[float] | None = None,
    descriptor: Descriptor | str | None = None,
    kernel: Kernel | str | None = None,
    length_scale: float | None = None,
    ridge: float | None = None,
    preset: str | None = None,
    timings: bool = False,
    seed: int = 0,
    progress: Callable[[float, str], None] | None = None,
) -> Study:
    """The test error and the cost of every method, baseline and size, on nested draws from `data`.

    Where every label has forces, the models learn from them. Those of the test frames are scored.

    Args:
        test: Frames with the target level, and baselines for the Δ methods. By default a quarter of `data`.
        validation: Frames on which the o- methods fit their coefficients. By default they leave one out.
        properties: By default all, as are the `levels`.
        methods: By default all of `METHODS`, with "hml" and "predicted-delta".
        sizes: Counts of target labels, or rows with a count for each level. By default they double.
        growth: The ratio of labels between neighbouring levels. Several give the Γ-curve.
        costs: Seconds per job at each level, in place of those recorded.
        descriptor: As for `fit`, like `kernel`, `length_scale` and `ridge`. Tuning is once per property.
        preset: "paper" takes the paper's split, sizes, draws, centring, descriptor and widths.
        timings: Also time each size's own fit, which costs about two more draws.
    """
    require_precision("A kernel model")
    recipe, progress = recipe_for(preset), progress or (lambda fraction, status: None)
    draws = recipe.draws if draws is None else draws
    if draws < 1:
        raise MfjaxError(f"There are {draws} draws. Give 1 or more.")
    data = as_dataset(data)
    test, validation = (None if part is None else as_dataset(part) for part in (test, validation))
    asked = split_names(properties) or data.learnable() or [None]
    names = list(dict.fromkeys(map(data.property_name, asked)))
    units = {name: recipe.energy_unit if is_energy(data.labels[name].unit) else None for name in names}
    progress(0.0, "preparing")
    sets = hold_out(data, test, validation, units, levels, costs, recipe.random_split)
    with_forces = [name for name in names if sets.pool.labels[name].force_mask.any()]
    per_frame = max(3 * int(sets.pool.n_atoms.max(initial=0)) - 5, 2) if with_forces else 1
    sizes = recipe.target_sizes if sizes is None else sizes
    points = _points(sets, sizes, growth, split_names(methods) or None, DEFAULT_ROWS // per_frame)
    if not any(point.method.optimised for point in points):
        sets = replace(sets, validation=None)

    held = [part for part in (sets.validation, sets.test) if part is not None]
    n_frames, random = max(point.sizes[0] for point in points), np.random.default_rng(seed)
    is_large = n_frames > MOST_COMBINED or n_frames * sum(map(len, held)) > MOST_COMBINED**2
    one_kernel = sets_out_one_kernel(kernel, length_scale, ridge) or is_large
    layout = descriptor_for(
        recipe.descriptor if descriptor is None else descriptor, sets.pool, *held, one_kernel=one_kernel
    )
    TiledCholesky.require_room(n_frames * per_frame, 0)
    design, *designs = (
        design_of(part.numbers, np.array(layout.elements))[:, : recipe.offset_terms]
        for part in (sets.pool, *held)
    )
    orders = np.array([nested_order(design, sets.depths, random)[:n_frames] for _ in range(draws)])
    means = {
        name: np.diff(np.nanmean(_nested(sets).labels[name].values, axis=0), prepend=0) for name in names
    }
    drawn, orders = np.unique(orders, return_inverse=True)
    whole, sets = sets.pool, replace(sets, pool=sets.pool[drawn], depths=sets.depths[drawn])

    @lru_cache(1)
    def described(descriptor: Descriptor) -> list[Rows]:
        return [Rows.of(descriptor, part.bare(), np.arange(len(part)), None) for part in (sets.pool, *held)]

    def pool_of(descriptor: Descriptor, names: list[str]) -> Sample:
        return Sample.of_pool(described(descriptor)[0], _nested(sets), names, design[drawn])

    # Properties with the same hyperparameters and no forces share their factorisations.
    groups: dict[object, tuple[Family, Setting, list[str]]] = {}
    n_tuned_on = 0
    for name in names:
        family = Family(layout, name in with_forces).given(
            kernel, *recipe.hyperparameters(name, kernel, length_scale, ridge)
        )
        progress(0.0, f"tuning for {name}")
        leading = pool_of(layout, [name]).leading(orders[0], family.tuned_rows)
        steps, n_tuned_on = (
            Columns(leading.values[0], leading.design).steps,
            max(n_tuned_on, len(leading.rows.frames)),
        )
        family = leading.rows.tuned(family, steps.copy)
        setting = tune(family, leading.rows.described_by(family.descriptor or layout).points, steps)
        values = parameters_of((setting, family.descriptor)).values()
        alone = name in with_forces or sets.test.labels[name].force_mask.any()
        key = name if alone else (type(setting.kernel), *(value.tobytes() for value in values))
        groups.setdefault(key, (family, setting, []))[2].append(name)

    rows, done, settings, descriptors, times = [], 0, {}, {}, {}
    for family, setting, members in groups.values():
        assert family.descriptor is not None
        descriptors |= dict.fromkeys(members, family.descriptor)
        pool = pool_of(family.descriptor, members)
        queries = [
            Sample.of_queries(values, part, members, terms)
            for values, part, terms in zip(described(family.descriptor)[1:], held, designs, strict=True)
        ]
        centres = [means[name] if recipe.pool_means else None for name in members]
        for draw, (errors, used) in enumerate(
            draw_errors(family, setting, pool, orders, queries, points, centres)
        ):
            settings |= dict.fromkeys(members, used)
            for name, maes in zip(members, errors.tolist(), strict=True):
                rows += _rows(sets, name, draw, orders[draw], points, maes)
            done += 1
            progress(done / (draws * len(groups)), f"{', '.join(members)}: draw {draw + 1} of {draws}")
        for size in sorted({point.sizes[0] for point in points}) if timings and not times else ():
            times[size] = training_seconds(
                family, settings[members[0]], pool.rows.points[pool.rows_of(orders[0, :size])]
            )
    table = pd.DataFrame(sorted(rows, key=lambda row: names.index(row["property"])))
    if np.isnan(table["force_mae"].to_numpy()).all():
        del table["force_mae"]
    if timings:
        table["training_seconds"] = [times[size] for size in table["n_rows"]]

    parts = {"pool": whole, "validation": sets.validation, "test": sets.test}
    first, notes = sets.pool.labels[names[0]], list(sets.notes)
    if any(family.tuned(n_tuned_on) for family, _, _ in groups.values()):
        counts = ", ".join(map(str, first.mask[orders[0, :n_tuned_on]].sum(axis=0)))
        notes.append(
            f"The kernel was tuned once for all curves, on {counts} labels by level. "
            "Those come on top of a smaller model's cost."
        )
    if recipe.pool_means:
        notes.append(
            "As in the paper, each level is centred by its mean over the pool, which is not charged."
        )
    return Study(
        table=table,
        levels=first.levels,
        composition=pd.DataFrame(
            {k: Counter(formulas_of(part).tolist()) for k, part in parts.items() if part}
        ).fillna(0),
        tuned_descriptors={name: descriptors[name] for name in names},
        settings={name: settings[name] for name in names},
        target_costs={name: float(sets.test.labels[name].costs[:, -1].mean()) for name in names},
        notes=tuple(notes),
        preset=recipe.name,
    )


def _points(
    sets: Split,
    sizes: Counts | None,
    growth: Sequence[float] | float,
    methods: Sequence[str] | None,
    most_by_default: int,
) -> list[Point]:
    """The models for which the pool has the labels, and the held-out frames any baseline."""
    held = [part for part in (sets.test, sets.validation) if part is not None]
    known = [np.all([labels.mask.all(axis=0) for labels in part.labels.values()], axis=0) for part in held]
    available = [int((sets.depths > level).sum()) for level in range(len(known[0]))]
    if sizes is None:
        available = [min(count, most_by_default) for count in available]
    points = [
        point
        for point in list_points(available, sizes, np.atleast_1d(growth).tolist(), methods)
        if not point.method.delta or all(has[point.levels[0]] for has in known[: 1 + point.method.optimised])
    ]
    if not points:
        raise MfjaxError(
            "The Δ methods need a cheaper level on every test frame. Label those, or add methods."
        )
    for point in points:
        if sets.validation is not None and point.method.optimised:
            point.method.require_validation_points(len(sets.validation), len(point.levels))
    return points


def _nested(sets: Split) -> Dataset:
    """The pool without the labels above a gap."""
    labels = sets.pool.labels
    keep = np.arange(len(next(iter(labels.values())).levels))[None] < sets.depths[:, None]
    return replace(sets.pool, labels={name: own.where(keep) for name, own in labels.items()})


def _rows(
    sets: Split,
    name: str,
    draw: int,
    order: np.ndarray,
    points: Sequence[Point],
    errors: Sequence[Sequence[float]],
) -> list[dict[str, object]]:
    """The table's rows for one property and draw, with the cost of every label that a model reads."""
    labels = sets.pool.labels[name]
    spent, per_query = labels.costs[order].cumsum(axis=0), sets.test.labels[name].costs.mean(axis=0)
    further = None if sets.validation is None else sets.validation.labels[name].costs.sum(axis=0)
    rows = []
    for point, (error, force_error) in zip(points, errors, strict=True):
        method, cost = (
            point.method,
            sum(spent[n - 1, level] for level, n in zip(point.levels, point.sizes, strict=True)),
        )
        if method.optimised and further is not None:
            cost += further[-1] + (further[0] if method.delta else 0)
        rows.append(
            {
                "property": name,
                "unit": labels.unit or "",
                "method": point.name,
                "baseline": labels.levels[point.baseline],
                "growth": point.growth,
                "n_target": point.sizes[-1],
                "n_validation": len(sets.validation or ()) * method.optimised,
                "n_rows": point.sizes[0],
                "sizes": ":".join(map(str, point.sizes)),
                "draw": draw,
                "mae": error,
                "force_mae": force_error,
                "cost": cost,
                "query_cost": per_query[point.levels[0]] if method.delta else 0.0,
            }
        )
    return rows
