"""Which frames come first in a nested draw, and which are held out together."""

import numpy as np
from jaxtyping import Bool, Float, Int

# With more stretches than four, the error bars were too narrow for later frames of a trajectory.
_FOLDS, STRETCHES = 16, 4
# With more formulas than this, a file is a collection of molecules and not a few trajectories.
_MOST_TRAJECTORIES = 32


def depths_of(known: Bool[np.ndarray, "rows levels"]) -> Int[np.ndarray, " rows"]:
    """Each row's dearest level, counted from 1."""
    return (known * np.arange(1, known.shape[1] + 1)[None]).max(axis=1)


def sizes_of(known: Bool[np.ndarray, "rows levels"]) -> Int[np.ndarray, " levels"]:
    """The rows that have each level or a dearer one."""
    return (depths_of(known)[:, None] > np.arange(known.shape[1])[None]).sum(axis=0)


def nested_order(
    design: Float[np.ndarray, "rows terms"], depths: Int[np.ndarray, " rows"], random: np.random.Generator
) -> Int[np.ndarray, " rows"]:
    """The deepest rows first, and else at random with the formulas evenly spread.

    Among rows of one depth, those lead whose composition is new, so that few rows determine the offsets.
    """
    _, groups, counts = np.unique(
        _formula_codes(np.column_stack([design, depths])), return_inverse=True, return_counts=True
    )
    shuffled = random.permutation(len(groups))
    ranks = _ranks(groups[shuffled])[np.argsort(shuffled)]
    order = np.lexsort(((ranks + random.random(len(counts))[groups]) / counts[groups], -depths))
    rest, leads = design[order], np.zeros(len(order), bool)
    while (new := (rest**2).sum(axis=1) > 1e-9).any():
        leads[new.argmax()], axis = True, rest[new.argmax()]
        rest = rest - np.outer(rest @ axis, axis) / (axis @ axis)
    return order[np.lexsort((~leads, -depths[order]))]


def folds_of(
    design: Float[np.ndarray, "rows terms"], values: Float[np.ndarray, "rows levels"]
) -> Int[np.ndarray, " rows"]:
    """A fold for each row of a file, each with an equal share of the target labels.

    A trajectory's neighbouring frames are nearly the same, so its folds are a few long stretches.
    """
    at_target, groups = ~np.isnan(values[:, -1]), np.unique(_formula_codes(design), return_inverse=True)[1]
    order = np.lexsort((groups, -depths_of(~np.isnan(values))))
    folds = np.argsort(order) % _FOLDS
    for group in range(groups.max() + 1 if groups.max() < _MOST_TRAJECTORIES else 0):
        rows = np.flatnonzero(groups == group)
        places, targets = np.arange(len(rows)), np.flatnonzero(at_target[rows])
        if len(targets) and any(map(_is_serial, values[rows].T)):
            nearest = np.searchsorted((targets[1:] + targets[:-1]) / 2, places)
            beside = np.abs(places - targets[nearest]) <= len(rows) / STRETCHES / 2
            folds[rows] = np.where(
                beside, nearest * STRETCHES // len(targets), places * STRETCHES // len(rows)
            )
    return folds


def _is_serial(values: Float[np.ndarray, " rows"]) -> bool:
    """Whether each known value is correlated with the next, beyond chance."""
    known = values[~np.isnan(values)]
    rest = known - known.sum() / max(len(known), 1)
    return bool(abs(rest[1:] @ rest[:-1]) > max(0.2, 3.5 / np.sqrt(len(known) + 1)) * (rest @ rest))


def _formula_codes(design: Float[np.ndarray, "rows terms"]) -> Int[np.ndarray, " rows"]:
    codes = np.zeros(len(design), int)
    for column in design.T.astype(int):
        codes = np.unique(codes * (column.max() + 1) + column, return_inverse=True)[1]
    return codes


def _ranks(groups: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """How many earlier rows are in each row's group."""
    order = np.argsort(groups, kind="stable")
    return (np.arange(len(order)) - np.searchsorted(groups[order], groups[order]))[np.argsort(order)]
