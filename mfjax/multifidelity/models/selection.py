"""From a user's dataset to the ordered frames that a fit reads."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Int

from mfjax.data import Dataset, Labels
from mfjax.data.composition import geometry_keys
from mfjax.data.levels import is_dearer
from mfjax.data.offsets import Offset, design_of
from mfjax.errors import MfjaxError, about
from mfjax.multifidelity.checks.forces import check_forces
from mfjax.multifidelity.checks.labels import (
    check_baseline,
    check_frames,
    check_like,
    check_order,
    check_values,
)
from mfjax.multifidelity.checks.shifts import check_shifts
from mfjax.multifidelity.core.methods import Method
from mfjax.multifidelity.regression.ordering import depths_of, nested_order, sizes_of
from mfjax.names import split_names


@dataclass(frozen=True)
class Selection:
    """Frames with one property's labels, and their rows in the user's dataset."""

    frames: Dataset
    labels: Labels
    rows: Int[np.ndarray, " frames"]

    def take(self, rows: Int[np.ndarray, " rows"]) -> "Selection":
        return Selection(self.frames[rows], self.labels.take(rows), self.rows[rows])


def chosen_labels(data: Dataset, name: str, levels: Sequence[str] | str | None) -> Labels:
    """The property `name` at `levels`, or at all of its own."""
    labels = data.labels[name]
    return labels if levels is None else labels.at(split_names(levels))


def kept_up(labels: Labels) -> Labels:
    """Without the levels that a plan has dropped: cheaper than the target by name, and left far behind it."""
    counts, kept = labels.mask.sum(axis=0), []
    for level, count, known in zip(labels.levels[:-1], counts, labels.mask.T, strict=False):
        behind = counts[-1] > (2.5 if kept else 1.1) * count and labels.mask[known, -1].all()
        if not (count and behind and is_dearer(labels.levels[-1], level)):
            kept.append(level)
    return labels if len(kept) == len(counts) - 1 else labels.at([*kept, *labels.levels[-1:]])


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
    return labels.to(unit)


def select(
    frames: Dataset,
    labels: Labels,
    method: Method,
    sizes: Sequence[int] | Int[np.ndarray, " levels"] | None,
    seed: int,
    features: np.ndarray | None = None,
) -> Selection:
    """The screened labels that `method` reads, one row per distinct frame, each level's rows first.

    With the user's own `features`, those decide which frames are the same.
    """
    used = method.used_levels(len(labels.levels))
    check_order(frames, labels)
    if sizes is not None and (len(sizes) != len(labels.levels) or np.mod(sizes, 1).any()):
        raise MfjaxError(f"There are {len(labels.levels)} levels. Give whole sizes, one for each.")
    labels = labels.at([labels.levels[level] for level in used])
    labelled = np.flatnonzero(labels.mask.any(axis=1))
    selection = Selection(frames, labels, np.arange(len(frames))).take(labelled)
    if features is None:
        check_frames(selection.frames)
        check_shifts(frames, labels)
    keys = (
        geometry_keys(selection.frames)
        if features is None
        else [row.tobytes() for row in features[selection.rows]]
    )
    selection = _merge_duplicates(selection, keys)
    if method.delta:
        check_baseline(selection.frames, selection.labels)
    check_values(selection.frames, selection.labels)
    check_forces(selection.frames, selection.labels)
    available = sizes_of(selection.labels.mask)
    counts = available if sizes is None else np.array(sizes, int)[used]
    if (np.diff(counts, append=1) > 0).any() or (counts > available).any():
        raise MfjaxError(
            f"The sizes {tuple(counts.tolist())} must be positive, never grow, and stay within "
            f"{tuple(available.tolist())}."
        )
    order = nested_order(
        design_of(selection.frames.numbers), depths_of(selection.labels.mask), np.random.default_rng(seed)
    )
    # A baseline label serves only on a frame that has a dearer one.
    selection = selection.take(order[: counts[int(method.delta)]])
    selection = replace(
        selection, labels=selection.labels.where(np.arange(len(selection.rows))[:, None] < counts[None])
    )
    scarce = selection.labels.mask.sum(axis=0) < 2
    if scarce.any():
        raise MfjaxError(f"Fewer than two frames have {labels.levels[scarce.argmax()]}. Label several more.")
    return selection


def validation_labels(data: Dataset, name: str, training: Selection, method: Method) -> Labels:
    """The target and any baseline labels of enough frames, none of which is a training frame."""
    known = training.labels.levels
    levels = (known[0], known[-1]) if method.delta else (known[-1],)
    method.require_validation_points(len(data), len(known))
    with about("The validation set"):
        unit, definition = training.labels.unit, training.labels.definition
        labels = replace(labels_at(data, name, levels, unit, definition, training.frames), levels=levels)
        check_values(data, labels)
        check_like(training.frames, training.labels.at(levels), data, labels)
        seen = set(geometry_keys(training.frames))
        for frame, key in zip(data.ids, geometry_keys(data.bare()), strict=True):
            if key in seen:
                raise MfjaxError(f"Frame {frame} is also a training frame. Remove it from one of the two.")
    return labels


def _merge_duplicates(selection: Selection, keys: Sequence[Hashable]) -> Selection:
    """One row per distinct frame, with the mean of its labels and the sum of their costs."""
    first: dict[Hashable, int] = {}
    owners = np.array([first.setdefault(key, row) for row, key in enumerate(keys)])
    if len(first) == len(owners):
        return selection
    labels, frames = selection.labels, selection.frames

    def add_up(part: np.ndarray) -> np.ndarray:
        total = np.zeros(part.shape)
        np.add.at(total, owners, np.where(labels.mask, part, 0))
        return total

    counts, totals, costs = map(add_up, (labels.mask, labels.values, labels.costs))
    means = totals / np.where(counts > 0, counts, np.nan)
    for level, values in enumerate(labels.values.T):
        conflicts = np.abs(values - means[owners, level])
        spread = np.nan_to_num(Offset.fit(design_of(frames.numbers), values).spread)
        # Two runs of one job may differ by their convergence thresholds.
        if np.nanmax(conflicts) > spread / 4 + 1e-7 * np.nanmax(np.abs(values)):
            twins = np.flatnonzero((owners == owners[np.nanargmax(conflicts)]) & labels.mask[:, level])
            low, high = twins[values[twins].argmin()], twins[values[twins].argmax()]
            raise MfjaxError(
                f"Frames {frames.ids[low]} and {frames.ids[high]} have one geometry, but the labels "
                f"{values[low]:.8g} and {values[high]:.8g} at {labels.levels[level]}. Remove the wrong one."
            )
    forces = None if labels.forces is None else labels.forces.copy()
    if forces is not None:
        # A twin's forces hold for the first frame only if the two are placed and numbered alike.
        alike = (frames.positions == frames.positions[owners]).all(axis=(1, 2))
        rows, levels = np.nonzero(labels.force_mask & alike[:, None])
        forces[owners[rows], levels] = forces[rows, levels]
    merged = replace(labels, values=means, mask=counts > 0, costs=costs, forces=forces)
    return replace(selection, labels=merged).take(np.array(list(first.values())))
