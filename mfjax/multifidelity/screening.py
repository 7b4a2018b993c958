"""Faults in training data that would give a wrong model without a sign."""

from itertools import pairwise

import numpy as np
from jaxtyping import Float

from mfjax.data import Dataset, Labels
from mfjax.data.levels import CORRELATED_METHODS
from mfjax.errors import MfjaxError
from mfjax.multifidelity.composition import design_of, elements_of, formulas_of, states_of
from mfjax.multifidelity.offsets import Offset


def check_order(frames: Dataset, labels: Labels) -> None:
    """Refuse levels that are empty, or whose counts or costs show that they are not cheapest first."""
    counts, names = labels.mask.sum(axis=0), labels.levels
    if not counts.all():
        raise MfjaxError(f"The level {names[counts.argmin()]} has no labels. Leave it out of the levels.")
    # A few failed jobs at the cheapest level are gaps, and say nothing about the order.
    if counts[-1] > 1.1 * counts[0]:
        order = ",".join(names[level] for level in np.argsort(-counts, kind="stable"))
        raise MfjaxError(
            f"The target {names[-1]} has more labels ({counts[-1]}) than {names[0]} ({counts[0]}). "
            f"List the levels cheapest first and the target last, probably as {order}."
        )
    first, last = (
        level is not None and level.method in CORRELATED_METHODS
        for level in (frames.level(names[0]), frames.level(names[-1]))
    )
    # On a small molecule, coupled cluster is quicker than DFT on its grid, and is still the target.
    if counts[0] > 1.1 * counts[-1] or (last and not first):
        return
    ratios = labels.costs[:, 0] / labels.costs[:, -1].clip(min=1e-9)
    if np.isfinite(ratios).any() and np.nanmedian(ratios) > 2:
        raise MfjaxError(
            f"Jobs at {names[0]} cost {np.nanmedian(ratios):.1f} times those at the target {names[-1]}. "
            "List the levels cheapest first and the target last."
        )


def check_baseline(frames: Dataset, labels: Labels) -> None:
    """Refuse a frame from which a Δ method has nothing to subtract."""
    gaps = ~labels.mask[:, 0] | (labels.force_mask.any(axis=1) & ~labels.force_mask[:, 0])
    if gaps.any():
        raise MfjaxError(
            f"Frame {frames.ids[gaps.argmax()]} lacks the baseline level {labels.levels[0]}, or its forces "
            f"({gaps.sum()} such in all). Compute the missing labels, or use mfml, which estimates them."
        )


def check_states(frames: Dataset) -> None:
    """Refuse one formula in two charge or spin states, which no descriptor here tells apart."""
    first: dict[str, str] = {}
    for name, formula, state in zip(frames.ids, formulas_of(frames), states_of(frames), strict=True):
        if first.setdefault(formula, state) != state:
            raise MfjaxError(
                f"Frame {name} is {formula} with {state}, and an earlier one has {first[formula]}. "
                "The descriptors see only nuclei: fit one model for each charge and spin."
            )


def check_values(frames: Dataset, labels: Labels) -> None:
    """Refuse a failed job recorded as zero or as a wild number, and levels in different units."""
    design = design_of(frames)
    for level, values in zip(labels.levels, labels.values.T, strict=True):
        zero = values == 0
        if zero.any() and (np.abs(values) > 0).any():
            offset = Offset.fit(design, np.where(zero, np.nan, values))
            # With too few values to measure a spread, their scatter or a hundredth of their size stands in.
            scatter = np.nanmax(np.abs(values - offset(design))[~zero])
            spread = np.nan_to_num(offset.spread, nan=max(scatter, 0.01 * np.nanmax(np.abs(values))))
            failed = zero & (np.abs(offset(design)) > 10 * spread)
            if failed.any():
                raise MfjaxError(
                    f"Frame {frames.ids[failed.argmax()]} has the label 0 at {level}, where about "
                    f"{offset(design)[failed.argmax()]:.6g} is expected. If that job failed, leave its label "
                    "empty. If the label is right, write it as 1e-12."
                )
        _check_outliers(frames, values, level)
    for cheap, dear in pairwise(range(len(labels.levels))):
        pair, both = labels.values[:, [cheap, dear]], labels.mask[:, cheap] & labels.mask[:, dear]
        shared = np.where(both[:, None], pair, np.nan) if both.sum() >= 8 else pair
        low, high = np.sort([Offset.fit(design, column).spread for column in shared.T])
        # The closest common pair of units, eV and kcal/mol, differ by 23. Less than 1e-9 is rounding.
        if high > 12 * low and low > 1e-9 * np.nanmax(np.abs(shared)):
            raise MfjaxError(
                f"The spreads of {labels.levels[cheap]} and {labels.levels[dear]} differ {high / low:.0f}-"
                "fold. Give every level in one unit and remove failed jobs, or leave one of the two out."
            )


def _check_outliers(frames: Dataset, values: Float[np.ndarray, " frames"], level: str) -> None:
    """Refuse a label that no distortion of a molecule explains, such as -999 or one in another unit."""
    design = design_of(frames)
    misses = np.abs(values - Offset.fit(design, values)(design))
    # The worst twentieth is set aside, since wild labels widen the spread that they are measured by.
    offset = Offset.fit(design, np.where(misses > np.nanquantile(misses, 0.95), np.nan, values))
    expected = offset(design)
    wild = (np.abs(values - expected) > 1000 * offset.spread) & (offset.doubt(design) == 0)
    if wild.any() and offset.spread > 1e-9 * np.abs(expected).max():
        raise MfjaxError(
            f"Frame {frames.ids[wild.argmax()]} has the label {values[wild.argmax()]:.6g} at {level}, where "
            f"about {expected[wild.argmax()]:.6g} is expected. Check its unit, or leave it empty."
        )


def check_like(known: Dataset, like: Labels, frames: Dataset, labels: Labels) -> None:
    """Refuse further labels whose scale is not that of `like`, as in another unit."""
    elements = elements_of(known)
    for level, ours, theirs in zip(like.levels, like.values.T, labels.values.T, strict=True):
        offset, design = Offset.fit(design_of(known), ours), design_of(frames, elements)
        misses = np.abs(theirs - offset(design))[~np.isnan(theirs) & (offset.doubt(design) == 0)]
        if len(misses) and np.median(misses) > 10 * offset.spread + 1e-9 * np.nanmax(np.abs(ours)):
            raise MfjaxError(f"Its labels at {level} are far from the training labels. Check their unit.")
