"""A fit's errors and the law of its error bars, from three ways of holding frames out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mfjax.multifidelity.core.methods import Method
from mfjax.multifidelity.regression.columns import Columns, Part
from mfjax.multifidelity.regression.errors.calibration import ForceLaw, Law
from mfjax.multifidelity.regression.errors.folds import Folds
from mfjax.multifidelity.regression.errors.refits import Refits
from mfjax.multifidelity.regression.factoring import Regression
from mfjax.multifidelity.regression.family import BLOCK, Family
from mfjax.multifidelity.regression.problem import Problem
from mfjax.multifidelity.regression.slopes import Slopes
from mfjax.runtime.blas import serial_blas

_RIM = 0.25  # the share of the frames, the most remote, that are also held out all at once
_MOST_FLATTERY = 0.5  # in the log of an error
_MOST_CROWDING = 30  # rows that count as one


class Group(NamedTuple):
    """The parts that share a setting, by index, and their regression with a column for each."""

    members: list[int]
    solved: Regression


class Validated(NamedTuple):
    """`amplitudes` turn each part's variances into those of its errors, which were raised by `optimism`.

    The rest is as in `Surrogate`.
    """

    amplitudes: Float[np.ndarray, " parts"]
    optimism: Float[np.ndarray, " parts"]
    part_errors: Float[np.ndarray, " parts"]
    error: float
    new_error: float
    offsets_error: float
    force_error: float
    places: Int[np.ndarray, " placed"]
    law: Law
    force_law: ForceLaw | None
    held_out: Float[np.ndarray, "targets 4"]


@serial_blas()
def cross_validated(
    problem: Problem,
    family: Family,
    columns: Columns,
    parts: Sequence[Part],
    groups: Sequence[Group],
    method: Method,
) -> Validated:
    left, near, far, places = Folds.of(problem)
    places = places[problem.owners[: len(groups[0].solved.weights)]]
    is_value, at_target = problem.design[left, 0] > 0, left < parts[-1].size
    scored = np.union1d(
        *(np.flatnonzero(is_value & (f[problem.owners[left]] >= 0))[:BLOCK] for f in (near, far))
    )
    terms = columns.table @ np.transpose([part.vector for part in parts])
    refits, tuned = [], np.zeros(len(parts))
    for members, solved in groups:
        sizes, kernel = [parts[index].size for index in members], family.lift(solved.setting.kernel)
        refits.append(Refits(kernel, solved, problem.points, terms[:, members], sizes, left, scored, places))
        tuned[members] = family.n_tuned(solved.setting, len(solved.weights))
    order = np.argsort(np.concatenate([group.members for group in groups]))

    def held_out(folds: Int[np.ndarray, " frames"]) -> tuple[np.ndarray, np.ndarray]:
        found = [(own.residuals(folds[problem.owners]), own.shapes(folds[problem.owners])) for own in refits]
        residuals, shapes = (np.hstack(part)[:, order] for part in zip(*found, strict=True))
        return residuals, shapes

    ways, rim = [held_out(near), held_out(far)], np.full(len(near), -1)
    remote = np.argsort(-ways[0][1][:, 0])[: int(_RIM * np.isfinite(ways[0][1][:, 0]).sum())]
    rim[problem.owners[left[scored[remote]]]] = 0
    residuals, shapes = map(np.array, zip(*ways, held_out(rim), strict=True))
    optimism = _optimism(parts, tuned, family.tuned_rows, shapes)
    residuals[:, is_value] *= optimism[:, None]

    labels = columns.difference((method.delta - 1, problem.values.shape[1] - 1))[left]
    offsets = np.sum([part.offset(problem.design[left]) for part in parts], axis=0)
    errors = (labels - offsets - terms[left].sum(axis=1))[None] + residuals.sum(axis=2)
    squares, targets = residuals[:, scored] ** 2, at_target[scored]
    amplitudes = _mean((squares / shapes).reshape(-1, len(parts)))
    deviations, values = np.sqrt(shapes @ amplitudes), errors[:, scored[targets]]
    held = np.isfinite(shapes[:, :, 0])
    law = Law.fit(values[held[:, targets]], deviations[:, targets][held[:, targets]])
    # The target labels may all lie in one corner, so their errors are scaled to all the frames.
    bars = np.transpose([law(own) + 1e-300 for own in deviations[:2]])
    error, new = _mean(np.abs(values[:2].T)) * _mean(bars) / _mean(bars[targets])
    by_frame = np.full((len(errors), len(near)), np.nan)
    by_frame[:, problem.owners[left[scored]]] = deviations
    slopes, rows = ~is_value & at_target, scored[targets]
    force_error, force_law = _of_forces(problem, left[slopes], errors[:, slopes], by_frame)
    return Validated(
        amplitudes,
        optimism[0],
        np.sqrt(_mean(squares[0])),
        float(error),
        float(np.maximum(new, error)),
        float(np.abs(labels - offsets)[rows].mean() / _free(parts[-1])),
        force_error,
        places,
        law,
        force_law,
        np.column_stack([labels[rows], offsets[rows], *(labels[rows] - own for own in values[:2])]),
    )


def _optimism(
    parts: Sequence[Part],
    tuned: Float[np.ndarray, " parts"],
    tuned_rows: int,
    shapes: Float[np.ndarray, "ways scored parts"],
) -> Float[np.ndarray, "ways parts"]:
    """By how much errors are too small, since the offsets and the tuning saw the rows that were left out.

    Each `tuned` parameter flatters the log likelihood by one, as in Akaike's criterion. For whole
    neighbourhoods that is shared by fewer rows, the more a row's neighbours had lowered its deviation.
    """
    crowding = np.ones((len(shapes), len(parts)))
    crowding[1] = (np.sqrt(np.nanmedian(shapes[1], axis=0) / np.nanmedian(shapes[0], axis=0)) - 1).clip(
        1, _MOST_CROWDING
    )
    shares = tuned / np.minimum([part.size for part in parts], tuned_rows)
    free = np.array(list(map(_free, parts)))
    return np.exp((shares[None] * crowding).clip(max=_MOST_FLATTERY)) / free[None]


def _free(part: Part) -> float:
    """The share of its labels that the offset leaves, or NaN for none."""
    return 1 - part.offset.leverage if part.offset.leverage < 1 else np.nan


def _mean(values: Float[np.ndarray, "rows parts"]) -> Float[np.ndarray, " parts"]:
    """Of what is not NaN, and NaN where all is."""
    counts = np.isfinite(values).sum(axis=0)
    return np.nansum(values, axis=0) / np.where(counts > 0, counts, np.nan)


def _of_forces(
    problem: Problem,
    rows: Int[np.ndarray, " left"],
    errors: Float[np.ndarray, "ways left"],
    deviations: Float[np.ndarray, "ways frames"],
) -> tuple[float, ForceLaw | None]:
    """The MAE of a Cartesian component and its law, from the `errors` of the slopes at `rows`."""
    if not isinstance(problem.points, Slopes) or problem.numbers is None or not len(rows):
        return np.nan, None
    frames, owners = np.unique(problem.owners[rows], return_inverse=True)
    motions, numbers = problem.points.displacements[rows], problem.numbers[frames]
    forces = np.zeros((len(errors), len(frames), *motions.shape[1:]))
    for own, slopes in zip(forces, errors, strict=True):
        np.add.at(own, owners, slopes[:, None, None] * motions)
    ways, places, atoms = np.nonzero(np.isfinite(deviations[:, frames, None]) & (numbers > 0)[None])
    given = forces[ways, places, atoms], deviations[ways, frames[places]], numbers[places, atoms]
    return float(_mean(np.abs(forces[0][numbers > 0]).reshape(-1, 1))[0]), ForceLaw.fit(*given) if len(
        ways
    ) else None
