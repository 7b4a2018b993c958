"""The tables and the figure of `mfjax inspect`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mfjax.data.files import replacing
from mfjax.report.axes import COLOURS, plain
from mfjax.report.table import Table, figures
from mfjax.workflows.inspection import Inspection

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
        rows.append([level, *cells])
    header = [
        "Level",
        "Labels",
        "Missing for nesting",
        "Seconds per job",
        "Spread",
        "Correlation with the target",
    ]
    return Table(f"{found.name} ({labels.unit or 'unit not stated'})", header, rows)


def missing_jobs(found: Inspection) -> list[str]:
    """A line for each level whose jobs would restore nesting."""
    return [
        f"To restore nesting, label at {level}: {', '.join(ids[:_JOBS_SHOWN])}"
        + f" and {len(ids) - _JOBS_SHOWN:,} more" * (len(ids) > _JOBS_SHOWN)
        for level, ids in found.jobs.items()
        if ids
    ]


def write_figure(inspections: Sequence[Inspection], path: Path) -> None:
    """Each cheaper level against the target, both less their offsets, in the format of the path's suffix."""
    columns = max(max(len(found.labels.levels) for found in inspections) - 1, 1)
    figure = Figure(figsize=(2.8 * columns + 0.4, 2.8 * len(inspections)), layout="constrained")
    for row, found in enumerate(inspections):
        *cheaper, target = found.labels.levels
        for column, level in enumerate(cheaper or [target]):
            axes = figure.add_subplot(len(inspections), columns, row * columns + column + 1)
            pairs = found.residuals[found.labels.mask[:, column] & found.labels.mask[:, -1]][:_POINTS_SHOWN]
            axes.plot(pairs[:, column], pairs[:, -1], ".", color=COLOURS[2], markersize=3)
            axes.set(xlabel=plain(level), ylabel=plain(f"{found.name} at {target}") * (column == 0))
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:], dpi=160)
