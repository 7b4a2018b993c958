"""Tables of labels, each joined to the frames on its own, and then merged."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float

from mfjax.data.tables.columns import Column, missing, read_columns
from mfjax.data.tables.sheets import read_sheet
from mfjax.data.tables.spellings import Names
from mfjax.data.units import unit_factor
from mfjax.errors import MfjaxError, about

# Two exports of one number may differ in their last digits, more so in two units.
_SAME = 1e-9


def read_tables(
    sources: Sequence[Path | pd.DataFrame],
    levels: Sequence[str],
    property: str,
    ids: Sequence[str],
    names: Sequence[Names],
    unit: str | None = None,
) -> tuple[list[str], Float[np.ndarray, "frames levels"], str | None]:
    """The tables' spelling of `levels`, their values for the frames `ids`, and the values' unit.

    `names` holds the names by which a table might know the frames, as `join` takes them. `unit` is the one
    that the user states, which holds where a table states none.
    """
    titles = [str(s) if isinstance(s, Path) else f"DataFrame {i}" for i, s in enumerate(sources, 1)]
    given: dict[str, list[tuple[str, Column]]] = {level: [] for level in levels}
    choices, are_long = [], True
    for title, source in zip(titles, sources, strict=True):
        with about(title if isinstance(source, Path) or len(sources) > 1 else None):
            sheet = read_sheet(source, levels, property)
            columns, offer = read_columns(sheet, levels, property, ids, names, unit)
        choices.append(offer)
        are_long &= sheet.is_long
        for level, column in columns.items():
            given[level].append((title, column))
    for level, parts in given.items():
        if not parts:
            with about(*(source for source in sources if isinstance(source, Path))):
                raise missing([level], "; ".join(choices), is_long=are_long)
    common = _common_unit([part for parts in given.values() for part in parts], unit)
    merged = [_merged(given[level], ids, common) for level in levels]
    return [given[level][0][1].level for level in levels], np.column_stack(merged), common


def by_file_names(files: Sequence[str | Path]) -> str:
    """What to type for tables of one level each."""
    names = " and ".join(Path(file).stem for file in files)
    return f"A table of one level goes by its file's name: list {names} in --levels, cheapest first."


def _common_unit(parts: Sequence[tuple[str, Column]], wanted: str | None) -> str | None:
    stated = next(((title, column) for title, column in parts if column.unit), None)
    silent = next(((title, column) for title, column in parts if not column.unit), None)
    if stated and silent and not wanted:
        raise MfjaxError(
            f"{silent[0]}: {silent[1].level} has no unit, while {stated[1].level} of {stated[0]} is in "
            f"{stated[1].unit}. Give the missing one with --unit or unit=."
        )
    return wanted or (stated[1].unit if stated else None)


def _merged(
    parts: Sequence[tuple[str, Column]], ids: Sequence[str], unit: str | None
) -> Float[np.ndarray, " frames"]:
    """One level from all the tables that give it, which must agree where they overlap."""
    merged, origins = np.full(len(ids), np.nan), np.zeros(len(ids), int)
    for index, (title, column) in enumerate(parts):
        with about(title):
            values = column.values * (unit_factor(column.unit, unit) if column.unit and unit else 1.0)
        if (clash := np.abs(values - merged) > _SAME * np.abs(merged)).any():
            row = int(clash.argmax())
            raise MfjaxError(
                f"{parts[origins[row]][0]} and {title} both give {column.level} for frame {ids[row]}, as "
                f"{merged[row]:.12g} and {values[row]:.12g}. Remove one. If they are two levels, give each "
                f"its own header. {by_file_names([parts[origins[row]][0], title])}"
            )
        new = np.isnan(merged)
        merged[new], origins[new] = values[new], index
    return merged
