"""The frames that a study draws from, tests on and validates on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Int

from mfjax.data import Dataset, Labels
from mfjax.data.composition import geometry_keys
from mfjax.data.offsets import design_of, elements_of
from mfjax.errors import MfjaxError, about
from mfjax.multifidelity.checks.forces import check_forces
from mfjax.multifidelity.checks.labels import check_frames, check_like, check_order, check_values
from mfjax.multifidelity.checks.shifts import check_shifts
from mfjax.multifidelity.models.selection import chosen_labels, labels_at
from mfjax.multifidelity.studies.costs import with_costs
from mfjax.multifidelity.studies.quarters import quarters_of
from mfjax.names import find_name

# The paper has 54,000 pool frames and 1,000 for validation among 135,000, shuffled with this seed.
_PAPERS_SHARES, _PAPERS_SEED = np.array([54, 55]) / 135, 42


@dataclass(frozen=True)
class Split:
    """Each set holds the studied properties at all the studied levels, with every job's cost if known.

    `depths` counts the levels, from the cheapest up, that a frame of the pool has without a gap.
    """

    pool: Dataset
    depths: Int[np.ndarray, " frames"]
    test: Dataset
    validation: Dataset | None
    notes: tuple[str, ...]


def paper_split(count: int) -> list[Int[np.ndarray, " _rows"]]:
    """The rows of the pool, the validation set and the test set."""
    order = np.random.RandomState(_PAPERS_SEED).permutation(count)
    return np.split(order, np.round(_PAPERS_SHARES * count).astype(int))


def hold_out(
    data: Dataset,
    test: Dataset | None,
    validation: Dataset | None,
    units: dict[str, str | None],
    levels: Sequence[str] | str | None,
    costs: Sequence[float] | None,
    random_split: bool,
) -> Split:
    """The screened labels of the properties in `units`. Without `test`, some of `data` is held out."""
    names = chosen_labels(data, next(iter(units)), levels).levels
    check_frames(data)
    pool, notes = data.bare(), []
    for name, unit in units.items():
        with about(f"{name}, one of the properties that are studied together" if len(units) > 1 else None):
            labels = data.labels[name].at(names)
            if labels.force_mask.any() and (labels.force_mask != labels.mask).any():
                notes.append(f"Not every label of {name} has forces, so the models learn from none.")
            if (labels.force_mask != labels.mask).any():
                labels = replace(labels, forces=None)
            check_order(data, labels)
            check_shifts(data, labels)
            check_values(data, labels)
            check_forces(data, labels)
        pool = pool.with_labels(name, with_costs(labels.to(unit), costs))
    test = test and _like(pool, test, "The test set", costs)
    validation = validation and _like(pool, validation, "The validation set", costs)
    if test is None and random_split:
        rows = paper_split(len(pool))
        pool, held, test = (pool[part] for part in rows)
        validation, test = validation or _labelled(held), _labelled(test)
    elif test is None:
        values = np.where(_known(pool), pool.labels[next(iter(units))].values, np.nan)
        held = quarters_of(design_of(pool.numbers), values) == 3
        pool, test = pool[~held], _labelled(pool[held])
    if validation is not None:
        validation = replace(
            validation, labels={k: replace(v, forces=None) for k, v in validation.labels.items()}
        )
    if not len(test):
        raise MfjaxError(f"Too few frames have {names[-1]} to hold some out. Give a test set.")
    depths = _known(pool).cumprod(axis=1).sum(axis=1)
    offered = max(int(labels.mask[:, -1].sum()) for labels in pool.labels.values())
    if unused := offered - int((depths == len(names)).sum()):
        notes.append(
            f"{unused} of the pool's {offered} labels at {names[-1]} are unused, since their frames lack a "
            "cheaper level or another property. `mfjax inspect` lists the gaps. A study of one "
            "property may use more."
        )
    pool, depths = pool[depths > 0], depths[depths > 0]
    for part in filter(None, (test, validation)):
        foreign = ~np.isin(part.numbers, [0, *elements_of(pool.numbers)]).all(axis=1)
        if len(pool) and foreign.any():
            raise MfjaxError(
                f"Held-out frame {part.ids[foreign.argmax()]} has an element that the pool lacks. Remove it."
            )
        for level, has in zip(names, _known(part).min(axis=0), strict=True):
            if not has:
                notes.append(
                    f"Not every held-out frame has {level}, so Δ models that need it there are left out."
                )
    keep = np.ones(len(pool), bool) if random_split else _distinct(pool, depths, test, validation)
    return Split(pool[keep], depths[keep], test, validation, tuple(dict.fromkeys(notes)))


def _known(data: Dataset) -> np.ndarray:
    return np.all([labels.mask for labels in data.labels.values()], axis=0)


def _labelled(data: Dataset) -> Dataset:
    return data[_known(data)[:, -1]]


def _like(pool: Dataset, data: Dataset, title: str, costs: Sequence[float] | None) -> Dataset:
    """`data` with the pool's levels and units. Its frames need the target, and lack what else they lack."""
    result = data.bare()
    with about(title):
        check_frames(data)
        for name, like in pool.labels.items():
            values, seconds = np.full((2, len(data), len(like.levels)), np.nan)
            forces = np.full((*values.shape, *data.positions.shape[1:]), np.nan)
            for column, level in enumerate(like.levels):
                if level != like.levels[-1] and not any(
                    _has(labels, level) for labels in data.labels.values()
                ):
                    continue
                found = labels_at(data, name, [level], like.unit, like.definition, pool)
                check_values(data, found)
                values[:, column], seconds[:, column] = found.values[:, 0], found.costs[:, 0]
                if found.forces is not None:
                    check_forces(data, found)
                    forces[:, column] = found.forces[:, 0]
            labels = with_costs(Labels.from_array(values, like.levels, unit=like.unit, costs=seconds), costs)
            labels = labels if np.isnan(forces).all() else labels.with_forces(forces)
            usual = np.where(np.isnan(labels.costs), like.costs.mean(axis=0, keepdims=True), labels.costs)
            check_like(pool, like, data, labels)
            result = result.with_labels(name, replace(labels, costs=usual))
    return result


def _has(labels: Labels, level: str) -> bool:
    column = find_name(level, labels.levels)
    return column is not None and bool(labels.mask[:, column].all())


def _distinct(pool: Dataset, depths: np.ndarray, test: Dataset, validation: Dataset | None) -> np.ndarray:
    """Which frames of the pool to keep: the deepest of each geometry, and none that is also held out."""
    seen, keys = set(geometry_keys(test.bare())), geometry_keys(pool.bare())
    if validation is not None:
        further = geometry_keys(validation.bare())
        if twins := [frame for frame, key in zip(validation.ids, further, strict=True) if key in seen]:
            raise MfjaxError(
                f"Validation frame {twins[0]} is also a test frame. Remove it from one of the two."
            )
        seen.update(further)
    keep = np.zeros(len(pool), bool)
    for row in np.argsort(-depths, kind="stable").tolist():
        keep[row] = keys[row] not in seen
        seen.add(keys[row])
    return keep
