"""Tables of results, as CSV that is safe to open in a spreadsheet."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from mfjax.data.files import replacing
from mfjax.data.numbers import plain_number

_FORMULA = re.compile(r"\s*[=+@-]")


def write_table(path: str | Path, columns: Mapping[str, Any] | pd.DataFrame) -> None:
    """A CSV file. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    table = pd.DataFrame(columns).copy()
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].map(as_cell, na_action="ignore")
    with replacing(path) as draft:
        table.to_csv(draft, index=False)


def as_cell(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and plain_number(text) is None else text
