"""Forces that are not minus the gradient of their labels: another sign or unit, or those of other atoms."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import null_space
from scipy.special import stdtrit

from mfjax.data import Dataset, Labels
from mfjax.data.composition import formulas_of
from mfjax.data.offsets import Offset, design_of
from mfjax.data.units import is_energy, unit_factor
from mfjax.errors import suspect
from mfjax.multifidelity.checks.force_causes import explain_factor
from mfjax.multifidelity.checks.work import implied_energies
from mfjax.multifidelity.descriptors.bonds import molecules_of
from mfjax.multifidelity.descriptors.slopes import internal_motions
from mfjax.runtime.blas import serial_blas

# What is read of each level: runs of neighbouring frames, and the atoms in all and in one regression.
_RUN, _MOST_RUNS, _MOST_ATOMS, _BATCH_ATOMS = 8, 16, 4096, 320
_STRETCHES = 4
# A scale must be off by more than this factor, at this chance of a false alarm.
_MARGIN, _CHANCE = 1.25, 1e-4
# Under this share of the differences that the forces imply, the labels are taken to show none.
_UNRELATED = 0.3
# Imbalances that are too large for numerical noise, and that are suspect if the labels disagree as well.
_WILD_IMBALANCE, _ODD_IMBALANCE = 5e-3, 1e-4
_LEAST_FORCE = 0.1  # eV/Å. Below it, as at an optimised geometry, numerical noise may outweigh the force.
_MISPLACED = "They may belong to other frames, another order of the atoms or another orientation"


class _Agreement(NamedTuple):
    """The labels' differences regressed on those that the forces imply, for which the slope should be 1.

    `explained` is the share of their variance that the regression explains. All are NaN for too few frames.
    """

    slope: float
    deviation: float
    freedom: float
    explained: float


@serial_blas()
def check_forces(frames: Dataset, labels: Labels) -> None:
    """Refuse a level whose forces contradict its labels or its geometries. It reads a bounded sample."""
    for index in np.flatnonzero(labels.force_mask.any(axis=0)):
        assert labels.forces is not None
        rows = np.flatnonzero(labels.force_mask[:, index])
        rows = rows[_sample(frames[rows])]
        # Files are put together from several runs, and the rest would hide one run's fault.
        stretches = np.array_split(rows, _STRETCHES) if len(rows) >= _STRETCHES * _RUN else []
        for some in (rows, *stretches):
            values, forces = labels.values[some, index], labels.forces[some, index]
            if fault := _fault(frames[some], values, forces, labels.unit, whole=some is rows):
                where = "" if some is rows else f" of frames {frames.ids[some[0]]} to {frames.ids[some[-1]]}"
                suspect("forces", f"The forces at {labels.levels[index]}{where} {fault}")


def _fault(
    frames: Dataset, values: np.ndarray, forces: np.ndarray, unit: str | None, *, whole: bool
) -> str | None:
    if not forces.any() and (frames.n_atoms > 1).sum() > 2:
        return "are all zero, as a placeholder is. Compute them, or leave them out."
    slope, deviation, freedom, explained = _agreement(frames, values, forces)
    imbalances = _imbalances(frames, values, forces, unit)
    if len(imbalances) > 2 and np.median(imbalances) > (
        _ODD_IMBALANCE if freedom > 4 and explained < 0.5 else _WILD_IMBALANCE
    ):
        return (
            f"would turn or move the whole molecule. {_MISPLACED}, or lack those on fixed atoms. "
            "Export them again with their positions, or leave them out."
        )
    doubt = -stdtrit(freedom, _CHANCE) * deviation
    # Errors in the implied differences flatten the slope, at most to the share that is explained.
    if not (slope - doubt > _MARGIN or slope + doubt < max(explained / _MARGIN, _UNRELATED)):
        return None
    if abs(slope) <= 3 * deviation:
        return (
            f"imply differences between the frames that the labels do not show. {_MISPLACED}, "
            "or to another property. Check their unit too, or leave them out."
        )
    factor, tolerance = np.sqrt(explained) / slope, 0.03 + 3 * deviation / abs(slope)
    remedy = (
        explain_factor(factor, tolerance, unit)
        if whole
        else "Some of them may be gradients or in another unit. Export all the frames alike."
    )
    return f"are about {factor:.3g} times what the labels imply. {remedy}"


def _sample(frames: Dataset) -> Int[np.ndarray, " rows"]:
    """Runs of frames from all over the file, with each formula's frames together."""
    order = np.argsort(formulas_of(frames), kind="stable")
    runs = int(np.clip(_MOST_ATOMS / _RUN / frames.n_atoms.mean(), 1, _MOST_RUNS))
    starts = np.linspace(0, max(len(order) - _RUN, 0), runs).astype(int)
    return order[np.unique((starts[:, None] + np.arange(_RUN)).clip(max=len(order) - 1))]


def _imbalances(frames: Dataset, values: np.ndarray, forces: np.ndarray, unit: str | None) -> list[float]:
    """For each frame with sizeable forces, their mean square along its rigid motions over that along any.

    It is zero for an isolated molecule, and near 1 for forces taken at random.
    """
    if unit and is_energy(unit):
        least = _LEAST_FORCE * unit_factor("eV", unit)
    else:
        spread = Offset.fit(design_of(frames.numbers), values).spread
        least = np.fmax(_LEAST_FORCE * unit_factor("eV", "hartree"), spread / 2)
    imbalances = []
    for row, size in enumerate(frames.n_atoms.tolist()):
        force = forces[row, :size].ravel()
        if (square := np.mean(force**2)) > least**2:
            motions = internal_motions(frames.frame(row)[1]).reshape(-1, force.size)
            rigid = force - motions @ force @ motions
            imbalances.append(rigid @ rigid / (force.size - len(motions)) / square)
    return imbalances


def _agreement(frames: Dataset, values: np.ndarray, forces: np.ndarray) -> _Agreement:
    implied, labelled = np.vstack([np.zeros((0, 2)), *_differences(frames, values, forces)]).T
    if len(implied) < 3:
        return _Agreement(np.nan, np.nan, np.nan, np.nan)
    squares, freedom = implied @ implied, len(implied) - 1
    slope = implied @ labelled / squares
    misses = labelled - slope * implied
    # The jackknife's variance is the larger where a few frames decide the slope.
    shifts = implied * misses / (squares - implied**2).clip(min=1e-9 * squares)
    variance = max(misses @ misses / freedom / squares, shifts @ shifts)
    return _Agreement(
        slope, np.sqrt(variance), freedom, slope**2 * squares / max(labelled @ labelled, 1e-300)
    )


def _differences(
    frames: Dataset, values: np.ndarray, forces: np.ndarray
) -> Iterator[Float[np.ndarray, "differences 2"]]:
    """Independent differences among frames of one molecule, as implied and as labelled, in deviations."""
    for molecule in molecules_of(frames):
        rows, orders = np.array(list(molecule)), np.array(list(molecule.values()))
        count = min(-(-orders.size // _BATCH_ATOMS), len(rows) // 2)
        for batch in np.array_split(np.arange(len(rows)), count) if count and orders.shape[1] > 1 else ():
            atoms = rows[batch, None], orders[batch]
            mean, covariance = implied_energies(
                frames.numbers[atoms][0], frames.positions[atoms], forces[atoms]
            )
            if np.ptp(mean) > 0:
                contrasts = null_space(np.ones((1, len(batch))))
                variances, axes = np.linalg.eigh(contrasts.T @ covariance @ contrasts)
                # No difference is trusted to under a hundredth of the spread, for the labels are rounded.
                deviations = np.sqrt(variances.clip(min=0) + 1e-4 * mean.var())
                both = np.column_stack([mean, values[rows[batch]]])
                yield (contrasts @ axes / deviations).T @ (both - both.mean(axis=0))
