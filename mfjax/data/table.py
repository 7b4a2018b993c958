"""Tables: labels joined to their frames, and results written out."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from mfjax.data.files import replacing
from mfjax.data.joining import join
from mfjax.data.levels import find_name, name_key
from mfjax.data.numbers import parse_numbers, plain_number
from mfjax.data.sheets import LEVEL_COLUMNS, read_cells
from mfjax.errors import MfjaxError, MissingLevelError

_FORMULA = re.compile(r"\s*[=+@-]")


def read_table(
    source: Path | pd.DataFrame,
    levels: Sequence[str],
    property: str,
    ids: Sequence[str],
    names: Sequence[Sequence[str]],
) -> tuple[list[str], Float[np.ndarray, "frames levels"]]:
    """The table's spelling of `levels` and their values for the frames `ids`, NaN in the gaps.

    `names` holds the names by which the table might know the frames, as `join` takes them.
    """
    header, body, decimal_comma = read_cells(source, levels)
    if (body == "").all(axis=None):
        raise MfjaxError("There are no rows under the header. Export the table again.")

    def values(rows: Any, columns: list[int], skipped: list[int]) -> np.ndarray:
        filled = rows.loc[(rows != "").any(axis=1)]
        others = {name: list(filled[i]) for i, name in enumerate(header) if i not in columns + skipped}
        places = join(others, len(filled), ids, names)
        # Without ids, an empty row may stand for a frame that has no label.
        rows = rows if places is None and len(rows) == len(ids) else filled
        if places is None and len(rows) != len(ids):
            raise MfjaxError(
                f"There are {len(rows)} rows for {len(ids)} frames. Give one row per frame, "
                "or match them with an id column and an id= key on each frame."
            )
        numbers = [
            parse_numbers(
                list(rows[column]),
                lambda row, column=column: f"line {rows.index[row]}, column {header[column]}",
                decimal_comma=decimal_comma,
            )
            for column in columns
        ]
        padded = np.vstack([np.stack(numbers, axis=1), np.full(len(columns), np.nan)])
        return padded[:-1] if places is None else padded[places]

    naming = [i for i, name in enumerate(header) if find_name(name, LEVEL_COLUMNS) is not None]
    if not naming or any(find_name(level, header) is not None for level in levels):
        columns = [_column(level, header) for level in levels]
        return [header[column] for column in columns], values(body, columns, [])

    if (own := find_name("property", header)) is not None:
        body, naming = body[body[own].map(name_key) == name_key(property)], [*naming, own]
        if body.empty:
            raise MfjaxError(f"No row has the property {property!r}. Name the property as the table does.")
    column, spelled = (
        _value_column(header, body, naming, property),
        _row_levels(body, [i for i in naming if i != own]),
    )
    found = [_spelling(level, list(spelled.unique())) for level in levels]
    keys = spelled.map(name_key)
    return found, np.hstack([values(body[keys == name_key(level)], [column], naming) for level in found])


def write_table(path: str | Path, columns: Mapping[str, Any] | pd.DataFrame) -> None:
    """A CSV file. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    table = pd.DataFrame(columns).copy()
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].map(as_cell, na_action="ignore")
    with replacing(path) as draft:
        table.to_csv(draft, index=False)


def as_cell(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and plain_number(text) is None else text


def _column(level: str, header: list[str]) -> int:
    index = find_name(level, header)
    if index is None:
        raise MissingLevelError(f"No column is named {level!r}. Choose from {', '.join(header)}.")
    if header.count(header[index]) > 1:
        raise MfjaxError(f"Two columns are named {level!r}. Rename or remove one.")
    return index


def _row_levels(body: Any, naming: list[int]) -> Any:
    """Each row's level. A method and a basis in two columns make METHOD/BASIS."""
    return (
        body[naming[0]].str.cat(body[naming[1:]], sep="/").str.strip("/")
        if len(naming) > 1
        else body[naming[0]]
    )


def _spelling(level: str, spelled: list[str]) -> str:
    matches = [name for name in spelled if name_key(name) == name_key(level)]
    if not matches:
        raise MissingLevelError(
            f"No row has the level {level!r}. Choose from {', '.join(filter(None, spelled[:40]))}."
        )
    return matches[0]


def _value_column(header: list[str], body: Any, naming: list[int], property: str) -> int:
    """The column named after the property or `value`, or else the only one of decimal numbers."""
    for name in (property, "value"):
        if find_name(name, header) is not None:
            return _column(name, header)
    decimal = [
        i
        for i in range(len(header))
        if i not in naming and body[i].head(100).str.fullmatch(r"[-−+]?\d*[.,]\d+([dDeE][-+]?\d+)?").any()
    ]
    if len(decimal) != 1:
        raise MfjaxError(
            "Which column holds the labels? Call it value, or give its name as the property: "
            f"{', '.join(header)}."
        )
    return decimal[0]
