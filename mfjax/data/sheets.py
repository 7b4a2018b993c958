"""A table's cells under its header, from CSV, TSV, xlsx or a DataFrame."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mfjax.data.names import name_key
from mfjax.data.numbers import plain_number
from mfjax.errors import MfjaxError, MissingLevelError

# A long table has a row per frame and level, and names the level in these columns.
LEVEL_COLUMNS = ("level", "fidelity", "level of theory", "theory", "method", "basis", "basis set")
_EDGE = r"""[,;|"'\t]"""
_LINES_SEARCHED = 100


def read_cells(source: Path | pd.DataFrame, levels: Sequence[str]) -> tuple[list[str], Any, bool]:
    """The header, the rows below as text indexed by line number, and whether semicolons separate them."""
    if isinstance(source, pd.DataFrame):
        exact = source.astype(dict.fromkeys(source.select_dtypes("floating"), float))
        sheets = {"": exact.to_csv(sep="\t")}
    elif source.suffix.lower() in (".xlsx", ".xlsm"):
        book = pd.read_excel(
            source, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
        sheets = {name: sheet.to_csv(sep="\t", header=False, index=False) for name, sheet in book.items()}
    else:
        sheets = {None: source.read_text(encoding="utf-8-sig", errors="replace")}
    texts = {name: text.split("\n") for name, text in sheets.items()}
    starts = {
        name: start for name, lines in texts.items() if (start := _header_line(lines, levels)) is not None
    }
    if len(starts) > 1:
        raise MfjaxError(
            f"The sheets {' and '.join(map(str, starts))} all name these levels. Keep one of them."
        )
    sheet = next(iter(starts or texts))
    lines, start = texts[sheet], starts.get(sheet)
    numbered = start is None and all(re.fullmatch(r"column\d+", name_key(level)) for level in levels)
    if start is None and not numbered:
        first = next((line for line in lines if line.strip()), "")
        advice = (
            "Give it a header, or call its columns column1, column2 and so on."
            if any(plain_number(word) is not None for word in re.split(r"[\s,;]+", first))
            else "Name the levels as its header does, and save it as xlsx or as CSV in UTF-8."
        )
        raise MissingLevelError(
            f"No column is named {levels[0]!r}; the table begins {first[:120]!r}. {advice}"
        )
    start = next((row for row, line in enumerate(lines) if line.strip()), 0) if start is None else start
    lines, top = lines[start:], lines[start]
    # Pandas would take for the separator a letter of a lone name, a decimal comma, or the one in 6-31G(d,p).
    if sheet is not None or name_key(top.strip(' "#')) == name_key(levels[0]):
        separator = "\t"
    elif numbered or re.search(r"\([^)]*,", top):
        separator = next((mark for mark in "\t;" if mark in top), "," if "," in top else r"\s+")
    else:
        separator = None if re.search(r"[,;|\t]", top) else r"\s+"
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
    table = table.fillna("").map(str.strip)
    if numbered:
        if separator == "," and not any("." in line for line in lines):
            raise MfjaxError("Its commas may be decimal marks. Give it a header, or write decimal points.")
        return [f"column{index + 1}" for index in range(table.shape[1])], table, ";" in top
    return list(table.iloc[0]), table.iloc[1:], ";" in top


def _header_line(lines: Sequence[str], levels: Sequence[str]) -> int | None:
    """The line that names the levels, or a column of them. A title may mention them too, but not as cells."""
    head = lines[:_LINES_SEARCHED]

    def scores(names: Sequence[str]) -> list[int]:
        spellings = [r"[-_ ]*".join(map(re.escape, name_key(name))) for name in names]
        # A whole cell counts for more than a word among others, which is all that spaces as separators leave.
        patterns = [
            re.compile(pattern, re.I)
            for name in spellings
            for pattern in (rf"(^|{_EDGE}) *{name} *({_EDGE}|$)", rf"(^|{_EDGE}| ){name}( |{_EDGE}|$)")
        ]
        return [sum(bool(pattern.search(line)) for pattern in patterns) for line in head]

    wide, long = scores(levels), scores(LEVEL_COLUMNS)
    best = wide.index(max(wide))
    # In a long table the best line is a row of data: it names one level, as others do, or holds a number.
    repeated = wide.count(2) > 1 and 2 in long[:best]
    is_data = max(wide) <= 2 and (
        repeated or re.search(r"(^|[\s,;|\"])[-−]?\d+([.,]\d|\s*($|[,;|\t]))", head[best])
    )
    if max(long) and (not max(wide) or (is_data and any(long[:best]))):
        return max(row for row, score in enumerate(long[: best or None]) if score)
    return best if max(wide) else None
