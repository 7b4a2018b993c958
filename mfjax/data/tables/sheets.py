"""A table's cells under its header, from CSV, TSV, xlsx or a DataFrame."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mfjax.data.tables.headings import lone_unit, split_unit, split_units
from mfjax.data.tables.parsing import plain_number
from mfjax.data.tables.topics import is_identifier
from mfjax.data.tables.writing import from_cell
from mfjax.errors import MfjaxError, MissingLevelError
from mfjax.names import find_name, name_key

# A long table has a row per frame and level, and names the level in these columns.
_LEVEL_COLUMNS = ("level", "fidelity", "level of theory", "theory", "method", "basis", "basis set")
_EDGE = r"""[,;|"'\t]"""
_NUMBER_CELL = re.compile(r"(^|[\s,;|\"])[-−]?\d+([.,]\d|e[-+]\d|\s*($|[,;|\t]))")
_DECIMAL_CELL = re.compile(r"(^|[,;|\t])\s*[-−]?\d+(\.\d+(e[-+]\d+)?|e[-+]\d+)\s*($|[,;|\t])")
_DAMAGE = (OSError, EOFError, KeyError, ValueError, SyntaxError, zipfile.BadZipFile, zlib.error)
_LINES_SEARCHED = 100


@dataclass(frozen=True)
class Cells:
    """A table as text. `body` is indexed by line number, and `units` holds a row of units by column.

    `level_columns` is empty unless the table is long. `name` is the file's, without its extension.
    """

    name: str
    title: str
    header: list[str]
    units: dict[int, str]
    body: Any
    level_columns: list[int]
    decimal_comma: bool

    @property
    def is_long(self) -> bool:
        """Whether it has a row for each frame and level."""
        return bool(self.level_columns)

    def find(self, name: str) -> tuple[int, str] | None:
        """The column called `name`, with its unit or without, and the header's spelling of that name."""
        return _find(name, self.header)

    def own_level(self, levels: Sequence[str]) -> str | None:
        """The level after which the file is named."""
        return _own_level(self.name, levels)


def read_sheet(source: Path | pd.DataFrame, levels: Sequence[str], property: str) -> Cells:
    """The part of `source` that holds some of `levels`."""
    name = source.stem if isinstance(source, Path) else ""
    texts = {sheet: text.split("\n") for sheet, text in _texts(source).items()}
    starts = {
        sheet: start for sheet, lines in texts.items() if (start := _header_line(lines, levels)) is not None
    }
    if len(starts) > 1:
        raise MfjaxError(
            f"The sheets {' and '.join(map(str, starts))} all name these levels. Keep one of them."
        )
    sheet = next(iter(starts or texts))
    lines, start, numbered = texts[sheet], starts.get(sheet), False
    if start is None:
        start, numbered = _first_line(lines, levels, property, name)
    above = re.findall(r'[^,;|\t"]+', lines[start - 1]) if start and not numbered else []
    if above and all(map(lone_unit, above)) and re.search(r"[,;|\t]", lines[start - 1]):
        # A row of units above the header is read as one below it.
        start -= 1
        lines[start], lines[start + 1] = lines[start + 1], lines[start]
    table = _cells(lines[start:], start, levels, is_tabbed=sheet is not None, numbered=numbered)
    if isinstance(source, Path):
        table = table.map(from_cell)
    header = [f"column{i + 1}" for i in range(table.shape[1])] if numbered else list(table.iloc[0])
    body, units = table.iloc[0 if numbered else 1 :], {}
    if len(body) and _is_row_of_units(header, list(body.iloc[0])):
        units, body = dict(enumerate(map(lone_unit, body.iloc[0]))), body.iloc[1:]
    naming = [i for i, cell in enumerate(header) if find_name(cell, _LEVEL_COLUMNS) is not None]
    is_wide = any(_find(level, header) is not None for level in levels)
    title = " ".join(lines[:start])
    return Cells(name, title, header, units, body, [] if is_wide else naming, ";" in lines[start])


def _texts(source: Path | pd.DataFrame) -> dict[Any, str]:
    """Each sheet as lines with tabs between their cells. A text file is one sheet, called None."""
    if isinstance(source, pd.DataFrame):
        exact = source.astype(dict.fromkeys(source.select_dtypes("floating"), float))
        return {"": exact.to_csv(sep="\t")}
    try:
        if source.suffix.lower() not in (".xlsx", ".xlsm"):
            return {None: source.read_text(encoding="utf-8-sig", errors="replace")}
        book = pd.read_excel(
            source, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    except _DAMAGE as error:
        raise MfjaxError(
            f"It is damaged, or not what its name says ({error}). Save it again as xlsx or CSV."
        ) from error
    return {name: sheet.to_csv(sep="\t", header=False, index=False) for name, sheet in book.items()}


def _find(name: str, header: list[str]) -> tuple[int, str] | None:
    for spellings in (header, [split_unit(heading)[0] for heading in header]):
        if (index := find_name(name, spellings)) is not None:
            if spellings.count(spellings[index]) > 1:
                raise MfjaxError(f"Two columns are named {name!r}. Rename or remove one.")
            return index, spellings[index]
    return None


def _own_level(file: str, levels: Sequence[str]) -> str | None:
    return next((level for level in levels if file and name_key(level) == name_key(file)), None)


def _is_row_of_units(header: list[str], cells: list[str]) -> bool:
    """Whether a row has units, other than in a column of them, and no numbers."""
    under_labels = [
        cell
        for name, cell in zip(header, cells, strict=True)
        if not (is_identifier(name) or name_key(name).endswith(("unit", "units")))
    ]
    return any(map(lone_unit, under_labels)) and not any(map(_NUMBER_CELL.match, cells))


def _first_line(lines: list[str], levels: Sequence[str], property: str, file: str) -> tuple[int, bool]:
    """Where a table starts in which no line names a level, and whether it has no header."""
    start = next((row for row, line in enumerate(lines) if line.strip()), 0)
    first = lines[start]
    is_data = any(plain_number(word.lower()) is not None for word in re.split(r"[\s,;]+", first))
    if any(re.fullmatch(r"column\d+", name_key(level)) for level in levels) and first.strip():
        return start, True
    if _own_level(file, levels) is not None and first.strip():
        named = _header_line(lines, [property, "value"])
        return (start, is_data or first.strip().lower() == "nan") if named is None else (named, False)
    advice = (
        "Give it a header, or call its columns column1, column2 and so on, or its only column of labels "
        f"{file!r}, after the file."
        if is_data
        else "Name the levels as its header does, and save it as xlsx or as CSV in UTF-8."
    )
    raise MissingLevelError(
        f"No column is named {' or '.join(map(repr, levels))}; the table begins {first[:120]!r}. {advice}"
    )


def _cells(lines: list[str], start: int, levels: Sequence[str], *, is_tabbed: bool, numbered: bool) -> Any:
    """The cells of `lines`, of which the first is the file's line `start`, from 0."""
    top = lines[0]
    lone = {name_key(name) for name in (top.strip(' "#'), split_unit(top.strip(' "#'))[0])}
    # Pandas would take for the separator a letter of a lone name, a decimal comma, or the one in 6-31G(d,p).
    if is_tabbed or lone & set(map(name_key, levels)):
        separator = "\t"
    elif numbered or re.search(r"\([^)]*,", top):
        separator = next((mark for mark in "\t;" if mark in top), "," if "," in top else r"\s+")
    else:
        separator = None if re.search(r"[,;|\t]", top) else r"\s+"
    if separator == r"\s+":
        lines[0] = top = re.sub(r" +(\([^)]*\)|\[[^]]*\])", _attached, top)
    # NumPy puts a # before the header, and some programs end each row with a separator.
    if top.startswith("#") and (separator != r"\s+" or len(top.split()) > len("".join(lines[1:2]).split())):
        lines[0] = top[1:].lstrip(" ")
    if "," in top and all(line.endswith(",") for line in lines[1:] if line):
        lines[0] += ","
    try:
        table: Any = pd.read_csv(
            io.StringIO("\n".join(lines).rstrip()),
            sep=separator,
            engine="python",
            header=None,
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (pd.errors.ParserError, pd.errors.EmptyDataError, csv.Error) as error:
        raise MfjaxError(
            f"{error}, counting from the header. Give every row the header's columns."
        ) from error
    table.index += start + 1
    if separator == r"\s+" and (short := table.isna().any(axis=1) & table.notna().any(axis=1)).any():
        raise MfjaxError(
            f"Line {short.idxmax()} has too few cells, and spaces do not show which are empty. "
            "Write nan there."
        )
    # A blank line is no row, but for one among the values of a lone column.
    blank = table.isna().all(axis=1)
    table = table[~(blank if table.shape[1] > 1 else blank & (blank.cumsum() == np.arange(len(blank))))]
    if numbered and separator == "," and not any("." in line for line in lines):
        raise MfjaxError("Its commas may be decimal marks. Give it a header, or write decimal points.")
    return table.fillna("").map(str.strip)


def _attached(bracket: re.Match[str]) -> str:
    """Where spaces separate the cells, the unit in `energy (eV)` is no cell of its own."""
    unit = lone_unit(bracket[1])
    return f"[{unit.replace(' ', '_')}]" if unit else bracket[0]


def _header_line(lines: Sequence[str], levels: Sequence[str]) -> int | None:
    """The line that names the levels, or a column of them. A title may mention them too, but not as cells."""
    head = lines[:_LINES_SEARCHED]
    # A name counts with its unit or without.
    bare = [re.sub(r"[^,;|\t\"]+", lambda cell: split_units(cell[0])[0], line) for line in head]

    def scores(names: Sequence[str]) -> list[int]:
        spellings = [r"[-_ ]*".join(map(re.escape, name_key(name))) for name in names]
        # A whole cell counts for more than a word among others, which is all that spaces as separators leave.
        patterns = [
            re.compile(pattern, re.I)
            for name in spellings
            for pattern in (rf"(^|{_EDGE}) *{name} *({_EDGE}|$)", rf"(^|{_EDGE}| ){name}( |{_EDGE}|$)")
        ]
        return [
            sum(any(map(pattern.search, forms)) for pattern in patterns)
            for forms in zip(head, bare, strict=True)
        ]

    wide = scores(levels)
    long = [
        0 if _DECIMAL_CELL.search(line) else n for line, n in zip(head, scores(_LEVEL_COLUMNS), strict=True)
    ]
    best = wide.index(max(wide))
    # In a long table the best line is a row of data: it names one level, as others do, or holds a number.
    repeated = wide.count(2) > 1 and 2 in long[:best]
    is_data = _DECIMAL_CELL.search(head[best]) or (
        max(wide) <= 2 and (repeated or _NUMBER_CELL.search(head[best]))
    )
    if max(long) and (not max(wide) or (is_data and any(long[:best]))):
        return max(row for row, score in enumerate(long[: best or None]) if score)
    return best if max(wide) else None
