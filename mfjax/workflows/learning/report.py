"""What a run of `learn` gives: its model, its labels, and its error against its cost."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mfjax.data import Dataset
from mfjax.multifidelity import Model
from mfjax.report.table import figures


class Round(NamedTuple):
    """A fit on `counts` labels, which cost `seconds`. Its plan had `expected` the error.

    With dynamics, the errors are those that the error bars expect along its walks, and otherwise the model's.
    """

    seconds: float
    error: float
    expected: float
    force_error: float
    counts: dict[str, int]


@dataclass(frozen=True, repr=False)
class Learning:
    """The last `model`, all the `data`, and why the run ended. `reached` tells whether an asked error was."""

    model: Model
    data: Dataset
    rounds: tuple[Round, ...]
    reached: bool
    outcome: str

    def table(self) -> pd.DataFrame:
        """A row for each round of this call, with the labels by level. A dropped level has none."""
        rows = pd.DataFrame([round._asdict() for round in self.rounds]).drop(columns="counts")
        counts = pd.DataFrame([round.counts for round in self.rounds]).fillna(0).astype(int)
        return pd.concat([rows.dropna(axis=1, how="all"), counts], axis=1)

    def plot(self) -> Any:
        """A Matplotlib figure of the error against the labels' cost, with what each plan expected."""
        from mfjax.report.axes import COLOURS, Sheet, logarithmic, plain

        seconds, errors, expected = np.array([round[:3] for round in self.rounds]).T
        axes = (figure := Sheet(6, 3.6)).subplots()
        axes.plot(seconds, errors, "o-", color=COLOURS[2], label="cross-validated")
        axes.plot(seconds, expected, "x", color=COLOURS[1], label="expected by the plan")
        unit = f" ({self.model.unit})" if self.model.unit else ""
        axes.set(xlabel="CPU seconds of the labels", ylabel=plain(f"MAE of {self.model.property_name}{unit}"))
        logarithmic(axes)
        axes.legend(frameon=False)
        return figure

    def __repr__(self) -> str:
        titles = {"seconds": "CPU seconds", "error": "MAE", "force_error": "of forces"}
        table = self.table().rename(columns=titles)
        formats = {"CPU seconds": figures}
        text = table.to_string(index=False, na_rep="", float_format="{:.3g}".format, formatters=formats)  # pyright: ignore
        return f"{self.model}\n\n{text}\n{self.outcome}"
