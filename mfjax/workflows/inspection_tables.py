"""The tables and the figure of `mfjax inspect`."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

from mfjax.data import Dataset
from mfjax.report.axes import COLOURS, Sheet, plain
from mfjax.report.table import Table, figures
from mfjax.workflows.inspection import Inspection, inspect

_JOBS_SHOWN, _POINTS_SHOWN = 10, 2000


def level_table(found: Inspection) -> Table:
    labels, rows = found.labels, []
    for index, (level, missing) in enumerate(found.jobs.items()):
        costs, residuals = (
            column[~np.isnan(column)] for column in (labels.costs[:, index], found.residuals[:, index])
        )
        correlation = found.correlations[index]
        cells = [
            f"{len(residuals):,}",
            f"{len(missing):,}",
            figures(float(costs.mean())) if len(costs) else "",
            figures(float(residuals.std())) if len(residuals) else "",
            "" if np.isnan(correlation) else f"{correlation:.4f}",
        ]
        if labels.force_mask.any():
            cells.insert(1, f"{labels.force_mask[:, index].sum():,}")
        rows.append([level, *cells])
    header = [
        "Level",
        "Labels",
        "Missing for nesting",
        "Seconds per job",
        "Spread",
        "Correlation with the target",
    ]
    if labels.force_mask.any():
        header.insert(2, "With forces")
    return Table(f"{found.name} ({labels.unit or 'unit not stated'})", header, rows)


def missing_jobs(found: Inspection) -> list[str]:
    """A line for each level whose jobs would restore nesting."""
    return [
        f"To restore nesting, label at {level}: {', '.join(ids[:_JOBS_SHOWN])}"
        + (f" and {len(ids) - _JOBS_SHOWN:,} more" if len(ids) > _JOBS_SHOWN else "")
        for level, ids in found.jobs.items()
        if ids
    ]


def dataset_figure(data: Dataset) -> Figure:
    if data.labels:
        return level_figure(inspect(data))
    frames = (data.frame(row)[1] for row in range(0, len(data), max(len(data) // _POINTS_SHOWN, 1)))
    axes = (figure := Sheet(6, 3)).subplots()
    axes.hist(np.concatenate([pdist(positions) for positions in frames]), 100, color=COLOURS[2])
    axes.set(xlabel="Distance between atoms (Å)", ylabel="Pairs")
    return figure


def level_figure(inspections: Sequence[Inspection]) -> Figure:
    """Each cheaper level against the target, both less their offsets. A lone level gets a histogram."""
    columns = max(max(len(found.labels.levels) for found in inspections) - 1, 1)
    figure = Sheet(2.8 * columns + 0.4, 2.8 * len(inspections))
    for row, found in enumerate(inspections):
        *cheaper, target = found.labels.levels
        title = f"{found.name} ({found.labels.unit})" if found.labels.unit else found.name
        if not cheaper:
            axes = figure.add_subplot(len(inspections), columns, row * columns + 1)
            axes.hist(found.residuals[found.labels.mask], 30, color=COLOURS[2])
            axes.set(xlabel=plain(f"{title}, less offsets\nat {target}"), ylabel="Frames")
            axes.locator_params(axis="x", nbins=3)
        for column, level in enumerate(cheaper):
            axes = figure.add_subplot(len(inspections), columns, row * columns + column + 1)
            pairs = found.residuals[found.labels.mask[:, column] & found.labels.mask[:, -1]][:_POINTS_SHOWN]
            axes.plot(pairs[:, column], pairs[:, -1], ".", color=COLOURS[2], markersize=3)
            axes.set(
                xlabel=plain(level), ylabel="" if column else plain(f"{title}, less offsets\nat {target}")
            )
    return figure
