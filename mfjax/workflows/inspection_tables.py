"""The tables of `mfjax inspect`."""

import numpy as np

from mfjax.report.table import Table, figures
from mfjax.workflows.inspection import Inspection

_JOBS_SHOWN = 10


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
