"""Tables of results, as CSV that is safe to open in a spreadsheet."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from mfjax.data.tables.parsing import plain_number
from mfjax.disk.files import replacing

_FORMULA = re.compile(r"'*\s*[=+@-]")


def write_table(path: str | Path, columns: Mapping[str, Any] | pd.DataFrame) -> None:
    """A CSV file. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    table = pd.DataFrame(columns).copy()
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].map(as_cell, na_action="ignore")
    with replacing(path) as draft:
        table.to_csv(draft, index=False)


def from_cell(cell: str) -> str:
    """The text that `as_cell` turned into `cell`."""
    return cell[1:] if cell.startswith("'") and as_cell(cell[1:]) == cell else cell


def as_cell(text: str) -> str:
    """Text that already has apostrophes before a formula gets one more, so that `from_cell` can undo it."""
    return f"'{text}" if _FORMULA.match(text) and plain_number(text) is None else text
