"""Tables of labels, joined to their frames."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from mfjax.data.joining import is_identifier, join
from mfjax.data.names import find_name, name_key
from mfjax.data.numbers import parse_numbers
from mfjax.data.sheets import LEVEL_COLUMNS, read_cells
from mfjax.data.units import unit_factor
from mfjax.errors import MfjaxError, MissingLevelError, about


def read_tables(
    sources: Sequence[Path | pd.DataFrame],
    levels: Sequence[str],
    property: str,
    ids: Sequence[str],
    names: Sequence[Sequence[str]],
    unit: str | None = None,
) -> tuple[list[str], Float[np.ndarray, "frames levels"], str | None]:
    """The tables' spelling of `levels`, their values for the frames `ids`, and the values' unit.

    `unit` is the one that the user states, which holds for a table that states none.
    """
    (source,) = sources
    with about(source if isinstance(source, Path) else None):
        return read_table(source, levels, property, ids, names)


def read_table(
    source: Path | pd.DataFrame,
    levels: Sequence[str],
    property: str,
    ids: Sequence[str],
    names: Sequence[Sequence[str]],
) -> tuple[list[str], Float[np.ndarray, "frames levels"], str | None]:
    """The table's spelling of `levels`, their values for the frames `ids`, and any unit that it states.

    `names` holds the names by which the table might know the frames, as `join` takes them.
    """
    header, body, decimal_comma = read_cells(source, levels)
    naming = [i for i, name in enumerate(header) if find_name(name, LEVEL_COLUMNS) is not None]
    is_long = bool(naming) and all(find_name(level, header) is None for level in levels)
    filled = body.loc[(body != "").any(axis=1)]
    if is_long and (own := find_name("property", header)) is not None:
        filled = filled[filled[own].map(name_key) == name_key(property)]
    if filled.empty:
        raise MfjaxError(f"There are no rows under the header for {property}. Export the table again.")
    stated = find_name("unit", header) if "units" not in header else header.index("units")
    unit = None if stated is None else next(filter(None, filled[stated]), None)

    def numbers(rows: Any, column: int) -> np.ndarray:
        def place(row: int) -> str:
            return f"line {rows.index[row]}, column {header[column]}"

        values = parse_numbers(list(rows[column]), place, decimal_comma=decimal_comma)
        return values * [unit_factor(own or unit, unit) for own in rows[stated]] if unit else values

    if is_long:
        found, values, others = _pivot(header, filled, naming, levels, property, numbers)
    else:
        columns = [_column(level, header) for level in levels]
        found, values = [header[i] for i in columns], np.column_stack([numbers(filled, i) for i in columns])
        others = {name: list(filled[i]) for i, name in enumerate(header) if i not in columns}
    places = join(others, len(values), ids, names)
    if places is None and not is_long and len(body) == len(ids):
        # Without ids, an empty row stands for a frame that has no label.
        places = filled.index.get_indexer(body.index)
    elif places is None and len(values) != len(ids):
        raise MfjaxError(
            f"There are {len(values)} rows for {len(ids)} frames. Give one row per frame, "
            "or match them with an id column and an id= key on each frame."
        )
    return (
        found,
        values if places is None else np.vstack([values, np.full(len(levels), np.nan)])[places],
        unit,
    )


def _pivot(
    header: list[str],
    body: Any,
    naming: list[int],
    levels: Sequence[str],
    property: str,
    numbers: Callable[[Any, int], np.ndarray],
) -> tuple[list[str], np.ndarray, dict[str, list[str]]]:
    """A long table as a wide one: the levels' spellings, their values, and the column that names its rows."""
    column, spelled = _value_column(header, body, naming, property), _row_levels(body, naming)
    found, keys = [_spelling(level, list(spelled.unique())) for level in levels], spelled.map(name_key)
    key = next((i for i, name in enumerate(header) if name and is_identifier(name)), None)
    if key is None:
        raise MfjaxError(f"No column names the frames among {', '.join(header)}. Call that column id.")
    frames = pd.Index(body[key].unique())
    values = np.full((len(frames), len(levels)), np.nan)
    for index, level in enumerate(found):
        rows = body[keys == name_key(level)]
        if (twice := rows[key][rows[key].duplicated()]).size:
            raise MfjaxError(f"The id {twice.iloc[0]!r} is on two rows of {level}. Keep one.")
        values[frames.get_indexer(rows[key]), index] = numbers(rows, column)
    return found, values, {header[key]: list(frames)}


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
