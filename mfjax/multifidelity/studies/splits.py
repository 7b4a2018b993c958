"""The frames that a study draws from, tests on and validates on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Int

from mfjax.data import Dataset, Labels
from mfjax.errors import MfjaxError, about
from mfjax.multifidelity import screening
from mfjax.multifidelity.composition import design_of, geometry_keys
from mfjax.multifidelity.costs import with_costs
from mfjax.multifidelity.ordering import FOLDS, folds_of
from mfjax.multifidelity.training import bare, chosen_labels, labels_at

_TEST_FOLDS = FOLDS // 4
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


def paper_split(count: int) -> list[Int[np.ndarray, " _rows"]]:
    """The rows of the pool, the validation set and the test set."""
    order = np.random.RandomState(_PAPERS_SEED).permutation(count)
    return np.split(order, np.round(_PAPERS_SHARES * count).astype(int))


def split(
    data: Dataset,
    test: Dataset | None,
    validation: Dataset | None,
    units: dict[str, str | None],
    levels: Sequence[str] | str | None,
    costs: Sequence[float] | None,
    paper: bool,
) -> Split:
    """The screened labels of the properties in `units`. Without `test`, some of `data` is held out."""
    tables = {name: replace(chosen_labels(data, name, levels), forces=None) for name in units}
    names = next(iter(tables.values())).levels
    screening.check_states(data)
    pool = bare(data)
    for name, unit in units.items():
        labels = tables[name].at(names)
        with about(name if len(units) > 1 else None):
            screening.check_order(data, labels)
            screening.check_values(data, labels)
        pool = pool.with_labels(name, with_costs(labels.to(unit) if unit else labels, costs))
    test = test and _like(pool, test, "The test set", costs)
    validation = validation and _like(pool, validation, "The validation set", costs)
    if test is None and paper:
        rows = paper_split(len(pool))
        pool, held, test = (pool[part] for part in rows)
        validation, test = validation or _labelled(held), _labelled(test)
    elif test is None:
        at_target = _known(pool)[:, -1]
        held = folds_of(design_of(pool), at_target) % FOLDS >= FOLDS - _TEST_FOLDS
        pool, test = pool[~held], pool[held & at_target]
    if not len(test):
        raise MfjaxError(f"Too few frames have {names[-1]} to hold some out. Give a test set.")
    depths = _known(pool).cumprod(axis=1).sum(axis=1)
    pool, depths = pool[depths > 0], depths[depths > 0]
    keep = np.ones(len(pool), bool) if paper else _distinct(pool, depths, test, validation)
    return Split(pool[keep], depths[keep], test, validation)


def _known(data: Dataset) -> np.ndarray:
    return np.all([labels.mask for labels in data.labels.values()], axis=0)


def _labelled(data: Dataset) -> Dataset:
    return data[_known(data)[:, -1]]


def _like(pool: Dataset, data: Dataset, title: str, costs: Sequence[float] | None) -> Dataset:
    """`data` with the pool's levels and units. Its frames need the target, and lack what else they lack."""
    result = bare(data)
    with about(title):
        for name, like in pool.labels.items():
            values, seconds = np.full((2, len(data), len(like.levels)), np.nan)
            for column, level in enumerate(like.levels):
                try:
                    found = labels_at(data, name, [level], like.unit, like.definition, pool)
                except MfjaxError:
                    if level == like.levels[-1]:
                        raise
                    continue
                screening.check_values(data, found)
                values[:, column], seconds[:, column] = found.values[:, 0], found.costs[:, 0]
            labels = with_costs(Labels.from_array(values, like.levels, unit=like.unit, costs=seconds), costs)
            usual = np.where(np.isnan(labels.costs), like.costs.mean(axis=0, keepdims=True), labels.costs)
            screening.check_like(pool, like, data, labels)
            result = result.with_labels(name, replace(labels, costs=usual))
    return result


def _distinct(pool: Dataset, depths: np.ndarray, test: Dataset, validation: Dataset | None) -> np.ndarray:
    """Which frames of the pool to keep: the deepest of each geometry, and none that is also held out."""
    seen, keys = set(geometry_keys(bare(test))), geometry_keys(bare(pool))
    if validation is not None:
        further = geometry_keys(bare(validation))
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
