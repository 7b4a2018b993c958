"""Nesting restored by estimating the cheaper labels that a frame lacks."""

from dataclasses import replace

import numpy as np

from mfjax.multifidelity.composition import elements_of
from mfjax.multifidelity.kernels import KERNELS
from mfjax.multifidelity.offsets import Offset
from mfjax.multifidelity.regression import evaluate, regress
from mfjax.multifidelity.training import Table
from mfjax.multifidelity.tuning import tune


def fill_gaps(table: Table) -> Table:
    """Give each frame every level below its dearest, so that no expensive label goes unused.

    A missing label becomes the frame's label one level down plus the learned step between the two. The
    error of that estimate cancels at the frame itself, because the step above it takes up the difference.
    """
    values, frames, features = table.labels.values.copy(), table.frames, table.features
    for level, size in enumerate(table.sizes):
        known = table.labels.mask[:, level]
        missing = np.flatnonzero(~known[:size])
        if len(missing):
            below = values[:, level - 1] if level else np.zeros(len(values))
            estimate = below + Offset.fit(frames, values[:, level] - below, elements_of(frames))(frames)
            rest = (values[:, level] - estimate)[known, None]
            name, length_scale, ridge = tune(features[known], rest)
            kernel = KERNELS[name](length_scale)
            solved = regress(
                kernel, features[known], rest, np.array([len(rest)]), ridge, may_raise_ridge=True
            )
            learned = evaluate(kernel, features[missing], features[known], solved.weights)
            values[missing, level] = estimate[missing] + learned[:, 0]
    return replace(table, labels=replace(table.labels, values=values, mask=~np.isnan(values)))
