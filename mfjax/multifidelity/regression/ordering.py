"""Which frames come first in a nested draw."""

import numpy as np
from jaxtyping import Bool, Float, Int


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
        formula_codes(np.column_stack([design, depths])), return_inverse=True, return_counts=True
    )
    shuffled = random.permutation(len(groups))
    ranks = _ranks(groups[shuffled])[np.argsort(shuffled)]
    order = np.lexsort(((ranks + random.random(len(counts))[groups]) / counts[groups], -depths))
    rest, leads = design[order], np.zeros(len(order), bool)
    while (new := (rest**2).sum(axis=1) > 1e-9).any():
        leads[new.argmax()], axis = True, rest[new.argmax()]
        rest = rest - np.outer(rest @ axis, axis) / (axis @ axis)
    return order[np.lexsort((~leads, -depths[order]))]


def formula_codes(design: Float[np.ndarray, "rows terms"]) -> Int[np.ndarray, " rows"]:
    codes = np.zeros(len(design), int)
    for column in design.T.astype(int):
        codes = np.unique(codes * (column.max() + 1) + column, return_inverse=True)[1]
    return codes


def _ranks(groups: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """How many earlier rows are in each row's group."""
    order = np.argsort(groups, kind="stable")
    return (np.arange(len(order)) - np.searchsorted(groups[order], groups[order]))[np.argsort(order)]
