"""A network's metrics as a table."""

from typing import Any

from mfjax.hamiltonian.inference.metrics import METRICS
from mfjax.report.table import Table, figures


def metrics_table(results: dict[str, dict[str, Any]]) -> Table:
    """A column for each result of `hamiltonian.evaluate` on the same frames."""
    first = next(iter(results.values()))
    rows = [
        [
            f"{title} ({unit})",
            *(
                figures(result["metrics"][key], 5 if key == "coefficients" else 3)
                for result in results.values()
            ),
        ]
        for key, (title, unit) in METRICS.items()
        if key in first["metrics"]
    ]
    return Table(f"Against PySCF on {first['frames']} frames at {first['level']}", ["Metric", *results], rows)
