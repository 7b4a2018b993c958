"""Which frames come first in a nested draw, and which are held out together."""

import numpy as np
from jaxtyping import Bool, Float, Int

FOLDS = 16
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
    design: Float[np.ndarray, "rows terms"], at_target: Bool[np.ndarray, " rows"]
) -> Int[np.ndarray, " rows"]:
    """A fold for each row of a file, each with an equal share of the target labels.

    Neighbouring frames of a trajectory are nearly the same, so a molecule's folds are stretches of the file.
    """
    groups = np.unique(_formula_codes(design), return_inverse=True)[1]
    folds, turn = _ranks(at_target.astype(int)) % FOLDS, 0
    for group in range(groups.max() + 1 if groups.max() < _MOST_TRAJECTORIES else 0):
        rows = np.flatnonzero(groups == group)
        places, targets = np.arange(len(rows)), np.flatnonzero(at_target[rows])
        folds[rows] = places * FOLDS // len(rows)
        if len(targets):
            nearest = np.searchsorted((targets[1:] + targets[:-1]) / 2, places)
            beside = np.abs(places - targets[nearest]) <= len(rows) / FOLDS / 2
            folds[rows[beside]] = (nearest[beside] * FOLDS // max(len(targets), FOLDS) + turn) % FOLDS
            turn += len(targets) * (len(targets) < FOLDS)
    return folds


def _formula_codes(design: Float[np.ndarray, "rows terms"]) -> Int[np.ndarray, " rows"]:
    codes = np.zeros(len(design), int)
    for column in design.T.astype(int):
        codes = np.unique(codes * (column.max() + 1) + column, return_inverse=True)[1]
    return codes


def _ranks(groups: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """How many earlier rows are in each row's group."""
    order = np.argsort(groups, kind="stable")
    return (np.arange(len(order)) - np.searchsorted(groups[order], groups[order]))[np.argsort(order)]
