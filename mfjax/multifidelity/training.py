"""From a user's dataset to the ordered rows that a fit reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int

from mfjax.data import Dataset, Labels
from mfjax.errors import MfjaxError, about
from mfjax.multifidelity import screening
from mfjax.multifidelity.composition import elements_of, formulas_of
from mfjax.multifidelity.descriptors import Descriptor
from mfjax.multifidelity.methods import Method
from mfjax.multifidelity.offsets import Offset


@dataclass(frozen=True)
class Table:
    """Frames with their features, and one property's labels at the levels that a method reads."""

    frames: Dataset
    features: Float[np.ndarray, "frames d"]
    labels: Labels

    def take(self, rows: Int[np.ndarray, " rows"]) -> "Table":
        return Table(self.frames[rows], self.features[rows], self.labels.take(rows))

    @property
    def sizes(self) -> Int[np.ndarray, " levels"]:
        """The frames that have each level or a dearer one."""
        return (self.depths[:, None] > np.arange(len(self.labels.levels))[None]).sum(axis=0)

    @property
    def depths(self) -> Int[np.ndarray, " frames"]:
        """Each frame's dearest level, counted from 1."""
        return (self.labels.mask * np.arange(1, len(self.labels.levels) + 1)[None]).max(axis=1)

    def keys(self) -> list[bytes]:
        """Equal for frames that the descriptor cannot tell apart."""
        return [row.tobytes() for row in np.round(self.features, 6) + 0.0]


def labels_at(
    data: Dataset, name: str, levels: Sequence[str], unit: str | None, definition: str, like: Dataset
) -> Labels:
    """Labels of further frames, in `unit`, and checked against `definition` and the levels of `like`."""
    wanted = f"{name} at {' and '.join(levels)}"
    if not data.labels:
        raise MfjaxError(
            f"The frames have no labels, and {wanted} is needed. Read them with that as the levels."
        )
    # `mfjax.read` calls whatever it finds in a text file the energy.
    unnamed = list(data.labels) == ["energy"] and not data.labels["energy"].definition
    labels = data.labels[data.property_name(None if unnamed else name)].at(levels)
    if definition and labels.definition not in ("", definition):
        raise MfjaxError(
            f"The labels are the {labels.definition}, but the training labels the {definition}. Use the same."
        )
    for level in levels:
        theirs, ours = data.level(level), like.level(level)
        if theirs and ours and not theirs.matches(ours):
            raise MfjaxError(f"The labels are at {theirs}, but the training labels at {ours}. Use the same.")
    complete = labels.mask.all(axis=1)
    if not complete.all():
        raise MfjaxError(
            f"Frame {data.ids[complete.argmin()]} lacks {wanted}. Compute it, or remove the frame."
        )
    return labels.to(unit) if unit else labels


def select(
    frames: Dataset,
    labels: Labels,
    method: Method,
    descriptor: Descriptor,
    sizes: Sequence[int] | Int[np.ndarray, " levels"] | None,
    seed: int,
) -> Table:
    """The screened labels that `method` reads, one row per distinct frame, each level's rows first."""
    used = method.used_levels(len(labels.levels))
    screening.check_order(frames, labels)
    if sizes is not None and len(sizes) != len(labels.levels):
        raise MfjaxError(f"There are {len(sizes)} sizes for {len(labels.levels)} levels. Give one for each.")
    labels = labels.at([labels.levels[level] for level in used])
    rows = np.flatnonzero(labels.mask.any(axis=1))
    frames, labels = frames[rows], labels.take(rows)
    screening.check_states(frames)
    table = _merge_duplicates(Table(frames, descriptor.describe(frames), labels))
    if method.delta:
        screening.check_baseline(table.frames, table.labels)
    screening.check_values(table.frames, table.labels)
    counts = table.sizes if sizes is None else np.array(sizes)[used]
    table = _draw(_order(table, seed), counts)
    # A baseline label serves only on a frame that has a dearer one.
    table = table.take(np.arange(counts[int(method.delta)]))
    scarce = table.labels.mask.sum(axis=0) < 2
    if scarce.any():
        raise MfjaxError(f"Fewer than two frames have {labels.levels[scarce.argmax()]}. Label several more.")
    return table


def validation_table(
    data: Dataset, name: str, training: Table, method: Method, descriptor: Descriptor
) -> Table:
    """The target and any baseline labels of enough frames, none of which is a training frame."""
    levels = training.labels.levels[:1] * method.delta + training.labels.levels[-1:]
    method.require_validation_points(len(data), len(training.sizes))
    with about("The validation set"):
        unit, definition = training.labels.unit, training.labels.definition
        labels = replace(labels_at(data, name, levels, unit, definition, training.frames), levels=levels)
        frames = replace(data, labels={}, hamiltonians={})
        screening.check_values(frames, labels)
        table, seen = Table(frames, descriptor.describe(frames), labels), set(training.keys())
        for frame, key in zip(frames.ids, table.keys(), strict=True):
            if key in seen:
                raise MfjaxError(f"Frame {frame} is also a training frame. Remove it from one of the two.")
    return table


def _merge_duplicates(table: Table) -> Table:
    """One row per distinct frame, with the mean of its labels and the sum of their costs."""
    first: dict[bytes, int] = {}
    owners = np.array([first.setdefault(key, row) for row, key in enumerate(table.keys())])
    if len(first) == len(owners):
        return table
    labels, frames = table.labels, table.frames

    def add_up(part: np.ndarray) -> np.ndarray:
        total = np.zeros(part.shape)
        np.add.at(total, owners, np.where(labels.mask, part, 0))
        return total

    counts, totals, costs = map(add_up, (labels.mask, labels.values, labels.costs))
    means = totals / np.where(counts > 0, counts, np.nan)
    for level, values in enumerate(labels.values.T):
        conflicts = np.abs(values - means[owners, level])
        spread = np.nan_to_num(Offset.fit(frames, values, elements_of(frames)).spread)
        # Two runs of one job may differ by their convergence thresholds.
        if np.nanmax(conflicts) > spread / 4 + 1e-7 * np.nanmax(np.abs(values)):
            twins = np.flatnonzero((owners == owners[np.nanargmax(conflicts)]) & labels.mask[:, level])
            low, high = twins[values[twins].argmin()], twins[values[twins].argmax()]
            raise MfjaxError(
                f"Frames {frames.ids[low]} and {frames.ids[high]} have one geometry, but the labels "
                f"{values[low]:.8g} and {values[high]:.8g} at {labels.levels[level]}. Remove the wrong one."
            )
    merged = Labels.from_array(
        means, labels.levels, unit=labels.unit, costs=costs, definition=labels.definition
    )
    return Table(frames, table.features, merged).take(np.array(list(first.values())))


def _order(table: Table, seed: int) -> Table:
    """Order the rows so that each level's come first, and else at random with the formulas evenly spread."""
    random, depths = np.random.default_rng(seed), table.depths
    groups = np.char.add(formulas_of(table.frames), np.char.mod(" %d", depths))
    places = np.zeros(len(groups))
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        places[rows] = (random.permutation(len(rows)) + random.random()) / len(rows)
    return table.take(np.lexsort((places, -depths)))


def _draw(table: Table, sizes: Int[np.ndarray, " levels"]) -> Table:
    """Keep the first sizes[f] labels of each level of an ordered table."""
    if (np.diff(sizes, append=1) > 0).any() or (sizes > table.sizes).any():
        raise MfjaxError(
            f"The sizes {tuple(sizes.tolist())} must be positive, never grow, and stay within "
            f"{tuple(table.sizes.tolist())}."
        )
    labels = table.labels
    values = np.where(np.arange(len(labels.values))[:, None] < sizes[None], labels.values, np.nan)
    kept = Labels.from_array(
        values, labels.levels, unit=labels.unit, costs=labels.costs, definition=labels.definition
    )
    return Table(table.frames, table.features, kept)
