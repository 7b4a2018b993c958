"""Faults in training data that would give a wrong model without a sign."""

from itertools import combinations, pairwise

import numpy as np
from jaxtyping import Float

from mfjax.data import Dataset, Labels
from mfjax.data.composition import formulas_of, states_of
from mfjax.data.geometry import check_geometry
from mfjax.data.levels import CORRELATED_METHODS, is_dearer
from mfjax.data.offsets import Offset, design_of, elements_of
from mfjax.data.units import unit_factor
from mfjax.errors import MfjaxError, suspect

# In standard deviations: at any one level, and at a level whose neighbour finds the frame ordinary.
_WILD_OUTLIER, _LONE_OUTLIER = 1000, 30
_WIDEST_FOLD = 12
_UNIT_RATIOS = [
    unit_factor(*pair) for pair in combinations(["hartree", "eV", "kcal/mol", "kJ/mol", "cm-1"], 2)
]
MOST_ATOMS = 400


def check_order(frames: Dataset, labels: Labels) -> None:
    """Refuse levels that are empty, or whose counts or costs show that they are not cheapest first."""
    counts, names = labels.mask.sum(axis=0), labels.levels
    if not counts.all():
        raise MfjaxError(f"The level {names[counts.argmin()]} has no labels. Leave it out of the levels.")
    # A few failed jobs at the cheapest level are gaps, and say nothing about the order.
    if counts[-1] > 1.1 * counts[0]:
        order = ",".join(names[level] for level in np.argsort(counts, kind="stable")[::-1])
        remedy = (
            f"Label more frames at {names[0]}, or leave that level out."
            if is_dearer(names[-1], names[0])
            else f"List the levels cheapest first and the target last, probably as {order}."
        )
        suspect(
            "order",
            f"The target {names[-1]} has more labels ({counts[-1]}) than {names[0]} ({counts[0]}). {remedy}",
        )
    first, last = (
        level is not None and level.method in CORRELATED_METHODS
        for level in (frames.level(names[0]), frames.level(names[-1]))
    )
    for name, count, known in zip(names[:-1], counts, labels.mask.T, strict=False):
        rarer = counts[-1] > 2.5 * count and labels.mask[known, -1].all()
        if rarer or (count <= 1.1 * counts[-1] and is_dearer(name, names[-1])):
            suspect(
                "order", f"{name} seems a higher level than the target {names[-1]}. List the cheapest first."
            )
    # On a small molecule, coupled cluster is quicker than DFT on its grid, and is still the target.
    if counts[0] > 1.1 * counts[-1] or (last and not first):
        return
    ratios = labels.costs[:, 0] / labels.costs[:, -1].clip(min=1e-9)
    if np.isfinite(ratios).any() and np.nanmedian(ratios) > 2:
        suspect(
            "order",
            f"Jobs at {names[0]} cost {np.nanmedian(ratios):.1f} times those at the target {names[-1]}. "
            "List the levels cheapest first and the target last.",
        )


def check_baseline(frames: Dataset, labels: Labels) -> None:
    """Refuse a frame from which a Δ method has nothing to subtract."""
    gaps = ~labels.mask[:, 0] | (labels.force_mask.any(axis=1) & ~labels.force_mask[:, 0])
    if gaps.any():
        raise MfjaxError(
            f"Frame {frames.ids[gaps.argmax()]} lacks the baseline level {labels.levels[0]}, or its forces "
            f"({gaps.sum()} such in all). Compute the missing labels, or use mfml, which estimates them."
        )


def check_atoms(frames: Dataset) -> None:
    """Refuse a frame that is too large for descriptors, whose work grows with the square of the atoms."""
    if frames.n_atoms.max() > MOST_ATOMS:
        row = frames.n_atoms.argmax()
        raise MfjaxError(
            f"Frame {frames.ids[row]} has {frames.n_atoms[row]} atoms, and kernel models take {MOST_ATOMS}. "
            "Remove it."
        )


def check_frames(frames: Dataset) -> None:
    """Refuse unsound geometries, and one formula in two charge or spin states: no descriptor sees those."""
    check_atoms(frames)
    check_geometry(frames)
    first: dict[str, str] = {}
    for name, formula, state in zip(frames.ids, formulas_of(frames), states_of(frames), strict=True):
        if first.setdefault(formula, state) != state:
            raise MfjaxError(
                f"Frame {name} is {formula} with {state}, and an earlier one has {first[formula]}. "
                "The descriptors see only nuclei: fit one model for each charge and spin."
            )


def check_values(frames: Dataset, labels: Labels) -> None:
    """Refuse a failed job recorded as zero or as a wild number, and levels in different units."""
    design, misses = design_of(frames.numbers), []
    for level, values in zip(labels.levels, labels.values.T, strict=True):
        zero = values == 0
        if zero.any() and (np.abs(values) > 0).any():
            offset = Offset.fit(design, np.where(zero, np.nan, values))
            # With too few values to measure a spread, their scatter or a hundredth of their size stands in.
            scatter = np.nanmax(np.abs(values - offset(design))[~zero])
            spread = np.nan_to_num(offset.spread, nan=max(scatter, 0.01 * np.nanmax(np.abs(values))))
            failed = zero & (np.abs(offset(design)) > 10 * spread)
            if failed.any():
                suspect(
                    "outliers",
                    f"Frame {frames.ids[failed.argmax()]} has the label 0 at {level}, where about "
                    f"{offset(design)[failed.argmax()]:.6g} is expected. If that job failed, leave its label "
                    "empty.",
                )
        misses.append(_check_outliers(frames, values, level))
        _check_precision(design, values, level)
    for cheap, dear in pairwise(range(len(labels.levels))):
        for odd, usual in ((cheap, dear), (dear, cheap)):
            if (lone := (misses[odd] > _LONE_OUTLIER) & (misses[odd] > 10 * misses[usual])).any():
                suspect(
                    "outliers",
                    f"Frame {frames.ids[lone.argmax()]} is {misses[odd][lone.argmax()]:.0f} deviations off "
                    "at "
                    f"{labels.levels[odd]}, and ordinary at {labels.levels[usual]}. "
                    "Check that job, or leave it empty.",
                )
        _check_units(design, labels.values[:, [cheap, dear]], labels.levels[cheap], labels.levels[dear])


def _check_units(
    design: Float[np.ndarray, "frames terms"], pair: Float[np.ndarray, "frames 2"], cheap: str, dear: str
) -> None:
    """Refuse two levels whose spreads differ widely, or whose labels differ by the ratio of two units."""
    both, spreads = np.isnan(pair).sum(axis=1) == 0, []
    for column in (np.where(both[:, None], pair, np.nan) if both.sum() >= 3 else pair).T:
        offset, count = Offset.fit(design, column), np.count_nonzero(~np.isnan(column))
        measurable = count * (1 - offset.leverage) > 2.5
        spreads.append(np.nanstd(column - offset(design)) if measurable else np.nan)
    low, high = np.sort(spreads)
    fold = high / low if low > 1e-9 * np.nanmax(np.abs(pair)) else np.nan  # less than that is rounding
    sizes = np.abs(pair[both]).sum(axis=0)
    ratio = sizes.max() / sizes.min() if sizes.all() else np.nan
    converted = np.isclose(ratio, _UNIT_RATIOS, rtol=0.03).any() and not fold < 2.5
    if converted or fold > _WIDEST_FOLD:
        suspect(
            "spreads",
            f"The scales of {cheap} and {dear} differ {ratio if converted else fold:.3g}-fold. "
            "Give every level in one unit and remove "
            "failed jobs, or leave one of the two out.",
        )


def _check_outliers(
    frames: Dataset, values: Float[np.ndarray, " frames"], level: str
) -> Float[np.ndarray, " frames"]:
    """Refuse a label that no distortion of a molecule explains. Gives each one's deviations, or NaN."""
    design = design_of(frames.numbers)
    misses = np.abs(values - Offset.fit(design, values)(design))
    # The worst twentieth is set aside, since wild labels widen the spread that they are measured by.
    offset = Offset.fit(design, np.where(misses > np.nanquantile(misses, 0.95), np.nan, values))
    expected = offset(design)
    measurable = (offset.doubt(design) == 0) & (offset.spread > 1e-9 * np.abs(expected).max())
    deviations = np.abs(values - expected) / np.where(measurable, offset.spread, np.nan)
    if (wild := deviations > _WILD_OUTLIER).any():
        suspect(
            "outliers",
            f"Frame {frames.ids[wild.argmax()]} has the label {values[wild.argmax()]:.6g} at {level}, where "
            f"about {expected[wild.argmax()]:.6g} is expected. Check its unit, or leave it empty.",
        )
    return deviations


def _check_precision(
    design: Float[np.ndarray, "frames terms"], values: Float[np.ndarray, " frames"], level: str
) -> None:
    """Refuse labels that were kept in float32, where its rounding exceeds a twentieth of their spread."""
    known = values[~np.isnan(values)]
    if np.abs(known).max() < 1e38 and (known.astype(np.float32) == known).all():
        step = float(np.spacing(np.float32(np.abs(known).max())))
        if step > Offset.fit(design, values).spread / 20 > 1e-4 * step:
            suspect(
                "precision",
                f"The labels at {level} were rounded to float32, in steps of {step:.2g}. "
                "Export them in float64.",
            )


def check_like(known: Dataset, like: Labels, frames: Dataset, labels: Labels) -> None:
    """Refuse further labels whose scale is not that of `like`, as in another unit."""
    elements = elements_of(known.numbers)
    for level, ours, theirs in zip(like.levels, like.values.T, labels.values.T, strict=True):
        offset, design = Offset.fit(design_of(known.numbers), ours), design_of(frames.numbers, elements)
        misses = np.abs(theirs - offset(design))[~np.isnan(theirs) & (offset.doubt(design) == 0)]
        if len(misses) and np.median(misses) > 10 * offset.spread + 1e-9 * np.nanmax(np.abs(ours)):
            suspect("spreads", f"Its labels at {level} are far from the training labels. Check their unit.")
