"""A table of text, for a terminal or a page."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def figures(value: float, digits: int = 3) -> str:
    """A number to `digits` significant figures, with no exponent and none of its whole part rounded off."""
    if not value or not np.isfinite(value):
        return f"{value:g}"
    return f"{value:,.{max(digits - 1 - int(np.floor(np.log10(abs(value)))), 0)}f}"
