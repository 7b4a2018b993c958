"""The study that users hold: its findings, which it can draw and save."""

from pathlib import Path
from typing import Any

from mfjax.multifidelity.studies.findings import Findings

DEFAULT_PREDICTIONS = 80_000


class Study(Findings):
    """What `curves` found. `table` has a row for each property, model and draw."""

    def plot(self, predictions: float | None = None) -> Any:
        """A Matplotlib figure of each method's learning curve, or of its cost for so many `predictions`."""
        from mfjax.multifidelity.studies.figures import method_figure

        if predictions is not None:
            self._require_costs()
        return method_figure(self, predictions)

    def save(
        self, folder: str | Path, predictions: float = DEFAULT_PREDICTIONS, *, error: float | None = None
    ) -> None:
        """Write `curves.csv`, a PDF of each figure, and `report.html`, which ends with the recommendation."""
        from mfjax.multifidelity.studies.page import write_study

        write_study(self, Path(folder), predictions, error)
