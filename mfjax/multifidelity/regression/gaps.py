"""Nesting restored by estimating the cheaper labels that a row lacks."""

from dataclasses import replace

import numpy as np

from mfjax.multifidelity.core.coefficients import innovations
from mfjax.multifidelity.regression.columns import Columns
from mfjax.multifidelity.regression.factoring import kernel_sum, regress
from mfjax.multifidelity.regression.family import Family
from mfjax.multifidelity.regression.problem import Problem
from mfjax.multifidelity.regression.tuning.choice import tune


def fill_gaps(problem: Problem, family: Family) -> Problem:
    """Give each row every level below its dearest, so that no expensive label goes unused.

    A missing step is regressed on the row's cheaper steps, and the kernel learns what they leave. The error
    of that estimate cancels at the row itself, because the step above it takes up the difference.
    """
    values, points = problem.values.copy(), problem.points
    for level, size in enumerate(problem.sizes.tolist()):
        known, missing = (np.flatnonzero(np.isnan(values[:size, level]) == gap) for gap in (False, True))
        if not len(missing):
            continue
        columns, count = Columns(values[known, : level + 1], problem.design[known]), len(known)
        steps = columns.table[:, : level + 1]
        setting = tune(family, points[known], steps[:, -1:])
        solved = regress(
            family, setting, points[known], steps, np.full(level + 1, count), judges={level: count}
        )
        offsets = [columns.offset((step - 1, step), count) for step in range(level + 1)]
        freedom = count - np.count_nonzero(columns.design[:, 0]) * max(offset.leverage for offset in offsets)
        grams = np.tile(solved.products, (level + 1, 1, 1))
        mixture = innovations(grams, np.full(level + 1, freedom))[-1]
        kernel = family.lift(setting.kernel)
        expected = kernel_sum(kernel, points[missing], points[known], solved.weights)
        expected = expected + np.column_stack([offset(problem.design[missing]) for offset in offsets])
        cheaper = np.diff(values[missing, :level], axis=1, prepend=0)
        values[missing, level] = cheaper.sum(axis=1) + expected @ mixture - cheaper @ mixture[:-1]
    return replace(problem, values=values)
