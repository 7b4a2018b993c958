"""The levels that one table gives, wide or long, with their units."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from mfjax.data.dataset import TABLE_COLUMNS
from mfjax.data.tables.headings import split_unit, split_units, standard_unit
from mfjax.data.tables.joining import join
from mfjax.data.tables.parsing import parse_numbers
from mfjax.data.tables.sheets import Cells
from mfjax.data.tables.spellings import Names
from mfjax.data.tables.topics import is_counter, is_identifier
from mfjax.data.units import unit_factor, unit_name
from mfjax.errors import MfjaxError, MissingLevelError
from mfjax.names import find_name, name_key


class Column(NamedTuple):
    """A level as its table spells it, its labels, and their unit if the table states it."""

    level: str
    values: Float[np.ndarray, " frames"]
    unit: str | None


def read_columns(
    sheet: Cells,
    levels: Sequence[str],
    property: str,
    ids: Sequence[str],
    names: Sequence[Names],
    unit: str | None,
) -> tuple[dict[str, Column], str]:
    """Those of `levels` that `sheet` has, joined to the frames, and a list of all that it has."""
    header, rows = sheet.header, sheet.body.loc[(sheet.body != "").any(axis=1)]
    if sheet.is_long and (own := find_name("property", header)) is not None:
        if not (chosen := rows[own].map(name_key) == name_key(property)).any() and len(rows):
            raise MfjaxError(
                f"No row has the property {property!r}. "
                f"Choose from {', '.join(rows[own].unique()[:40])}, with --property or property=."
            )
        rows = rows[chosen]
    if rows.empty:
        raise MfjaxError("There are no rows under the header. Export the table again.")
    read = _long if sheet.is_long else _wide
    found, others, offered = read(sheet, rows, levels, property, unit)
    offer = ", ".join(filter(None, offered[:40]))
    if not found:
        raise missing(levels, offer, is_long=sheet.is_long)
    in_order = np.arange(len(next(iter(found.values())).values))
    if not sheet.is_long and len(sheet.body) == len(ids):
        # Without ids, an empty row stands for a frame that has no label.
        in_order = rows.index.get_indexer(sheet.body.index)
    # A table that mfjax wrote holds the frames' ids, so row numbers in it count from 0.
    is_own = (
        sheet.is_long
        and [name for name in header if name] == list(TABLE_COLUMNS)
        and set(others[0][1]) <= set(ids)
    )
    places = join(others, in_order, ids, [Names(ids)] if is_own else names)
    joined = {level: c._replace(values=np.append(c.values, np.nan)[places]) for level, c in found.items()}
    return joined, offer


def missing(levels: Sequence[str], offer: str, *, is_long: bool) -> MissingLevelError:
    """The refusal of levels that are not among those on `offer`."""
    lack = "No row has the level" if is_long else "No column is named"
    return MissingLevelError(f"{lack} {' or '.join(map(repr, levels))}. Choose from {offer}.")


_Found = tuple[dict[str, Column], list[tuple[str, list[str]]], list[str]]


def _wide(sheet: Cells, rows: Any, levels: Sequence[str], property: str, unit: str | None) -> _Found:
    """The levels' columns, the other columns, and the names on offer."""
    places = {level: place for level in levels if (place := sheet.find(level)) is not None}
    if not places and (level := sheet.own_level(levels)) is not None:
        places = {level: (_value_column(sheet, rows, property), level)}
    found = {
        level: Column(spelled, *_numbers(sheet, rows, index, property, unit))
        for level, (index, spelled) in places.items()
    }
    taken = [index for index, _ in places.values()]
    others = [(name, list(rows[i])) for i, name in enumerate(sheet.header) if i not in taken]
    return found, others, [sheet.name] if sheet.header == ["column1"] else sheet.header


def _long(sheet: Cells, rows: Any, levels: Sequence[str], property: str, unit: str | None) -> _Found:
    """The same as `_wide`, from a row for each frame and level."""
    header, (first, *rest) = sheet.header, sheet.level_columns
    # A method and a basis in two columns make METHOD/BASIS.
    spelled = rows[first].str.cat(rows[rest], sep="/").str.strip("/") if rest else rows[first]
    keys, offered = spelled.map(name_key), list(spelled.unique())
    naming = [i for i, name in enumerate(header) if name and is_identifier(name)]
    if not naming:
        raise MfjaxError(f"No column names the frames among {', '.join(header)}. Call that column id.")
    key = min(naming, key=lambda i: (name_key(header[i]) != "id", is_counter(header[i])))
    frames, column, found = pd.Index(rows[key].unique()), _value_column(sheet, rows, property), {}
    for level in levels:
        own = rows[keys == name_key(level)]
        if own.empty:
            continue
        if (twice := own[key][own[key].duplicated()]).size:
            raise MfjaxError(f"The id {twice.iloc[0]!r} is on two rows of {level}. Keep one.")
        values = np.full(len(frames), np.nan)
        values[frames.get_indexer(own[key])], stated = _numbers(sheet, own, column, property, unit)
        found[level] = Column(spelled[own.index[0]], values, stated)
    return found, [(header[key], list(frames))], offered


def _value_column(sheet: Cells, rows: Any, property: str) -> int:
    """The column named after the property or `value`, or else the only one of decimal numbers."""
    for name in (property, "value"):
        if (place := sheet.find(name)) is not None:
            return place[0]
    decimal = [
        i
        for i, name in enumerate(sheet.header)
        if i not in sheet.level_columns
        and name_key(name) != "id"
        and rows[i].head(100).str.fullmatch(r"[-−+]?\d*[.,]\d+([dDeE][-+]?\d+)?").any()
    ]
    if len(sheet.header) == 1:
        return 0
    if len(decimal) != 1:
        raise MfjaxError(
            f"Which of the columns {', '.join(sheet.header)} holds the labels? Call it value in a header."
        )
    return decimal[0]


def _numbers(
    sheet: Cells, rows: Any, column: int, property: str, wanted: str | None
) -> tuple[Float[np.ndarray, " rows"], str | None]:
    """A column's numbers in one unit, which its heading, a row of units or a column of them may state."""
    heading = sheet.header[column]
    values = parse_numbers(
        list(rows[column]),
        lambda row: f"line {rows.index[row]}, column {heading}",
        decimal_comma=sheet.decimal_comma,
    )
    name, in_heading = split_unit(heading)
    unit_columns = [f"{start}{word}" for start in ("", name_key(name)) for word in ("unit", "units")]
    statements = [rows[i] for i, other in enumerate(sheet.header) if name_key(other) in unit_columns]
    statements += [pd.Series(text, rows.index) for text in (in_heading, sheet.units.get(column)) if text]
    units = np.full(len(rows), "", object)
    for texts in statements:
        standard = {text: standard_unit(text, property, wanted) for text in texts.unique()}
        stated = texts.map(standard).to_numpy(object)
        if (clash := (units != "") & (stated != "") & (units != stated)).any():
            row = clash.argmax()
            raise MfjaxError(
                f"Line {rows.index[row]} of {heading} is said to be in {units[row]} and in {stated[row]}. "
                "Remove the wrong one."
            )
        units = np.where(stated == "", units, stated)
    labelled = ~np.isnan(values)
    found = [unit for unit in dict.fromkeys(units[labelled] if labelled.any() else units) if unit]
    if not found:
        _check_title(sheet.title, heading, property, wanted)
        return values, None
    if len(found) > 1 and (blank := labelled & (units == "")).any():
        raise MfjaxError(f"Line {rows.index[blank.argmax()]} has no unit, and the others differ. Fill it in.")
    for unit in found[1:]:
        values[units == unit] *= unit_factor(unit, found[0])
    return values, found[0]


def _check_title(title: str, heading: str, property: str, wanted: str | None) -> None:
    """A title's unit may be that of anything, so it is never used. It must not contradict the user."""
    stated = [standard_unit(unit, property, wanted) for unit in split_units(title)[1]]
    if stated and wanted and unit_name(wanted) not in stated:
        raise MfjaxError(
            f"Its title speaks of {stated[0]}, and {heading} would be taken to be in {wanted}. "
            f"State the unit in the header, as in '{heading} [{stated[0]}]', or remove the title."
        )
