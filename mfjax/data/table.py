"""CSV tables: labels joined to their frames, and predictions written out."""

import csv
import io
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from mfjax.data.files import replacing
from mfjax.data.joining import join
from mfjax.data.levels import find_name, name_key
from mfjax.errors import MfjaxError, MissingLevelError

_GAPS = {"", "nan", "na", "n/a", "#n/a", "none", "null", "-", "–", "—"}
_NUMBER = re.compile(r"[+-]?((\d+|[1-9]\d{0,2}([, ']\d{3})+)(\.\d*)?|\.\d+)([de][+-]?\d+)?")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}([de].*)?")
_FORMULA = re.compile(r"\s*[=+@-]")
_SWAP_MARKS = str.maketrans(",.", ".,")


def parse_numbers(
    cells: Sequence[str], places: Sequence[str], *, decimal_comma: bool = False
) -> Float[np.ndarray, " cells"]:
    """Numbers from text, NaN for a gap. Any other text is refused, with its place named."""
    texts = [unicodedata.normalize("NFKC", cell).strip().lower().replace("−", "-") for cell in cells]
    numbers = list(map(_number, texts))
    # One value like 1,23 or 0,234 shows that the comma in 1,234 is a decimal mark too.
    if any("," in text and (decimal_comma or not _AMBIGUOUS.fullmatch(text)) for text in texts):
        swapped = [_number(text.translate(_SWAP_MARKS)) for text in texts]
        numbers = min(numbers, swapped, key=lambda reading: reading.count(None))
    for row, number in enumerate(numbers):
        if number is None and texts[row] not in _GAPS:
            raise MfjaxError(
                f"{cells[row]!r} at {places[row]} is not a plain number. "
                "Write it like -1234.5, or leave it empty."
            )
    return np.array(numbers, dtype=np.float64)


def _number(text: str) -> float | None:
    """A number with a decimal point, perhaps with grouped thousands or Fortran's exponent, 1.0d-3."""
    if not _NUMBER.fullmatch(text) or _AMBIGUOUS.fullmatch(text):
        return None
    return float(re.sub("[, ']", "", text).replace("d", "e"))


def read_table(
    path: Path, levels: Sequence[str], ids: Sequence[str], names: Sequence[Sequence[str]]
) -> tuple[list[str], Float[np.ndarray, "frames levels"]]:
    """The table's spelling of `levels` and their values for the frames `ids`, NaN in the gaps.

    `names` holds the names by which the table might know the frames, as `join` takes them.
    """
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    start = _header_line(lines, levels)
    # Pandas would take a letter of a lone column's name for the separator.
    alone = name_key(lines[start].strip(' "')) == name_key(levels[0])
    try:
        table = pd.read_csv(
            io.StringIO("\n".join(lines[start:]).rstrip()),
            sep="\t" if alone else None,
            engine="python",
            header=None,
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (pd.errors.ParserError, csv.Error) as error:
        raise MfjaxError(
            f"{error}, counting from the header. Give every row the header's columns."
        ) from error
    table = table.fillna("").map(str.strip)
    header, body = list(table.iloc[0]), table.iloc[1:]
    columns = [_column(level, header) for level in levels]
    filled = body.loc[(body != "").any(axis=1)]
    if filled.empty:
        raise MfjaxError("There are no rows under the header. Export the table again.")
    others = {name: list(filled[column]) for column, name in enumerate(header) if column not in columns}
    rows = join(others, len(filled), ids, names)
    # Without ids, an empty row may stand for a frame that has no label.
    body = body if rows is None and len(body) == len(ids) else filled
    if rows is None and len(body) != len(ids):
        raise MfjaxError(
            f"There are {len(body)} rows for {len(ids)} frames. Give one row per frame, "
            "or match them with an id column and an id= key on each frame."
        )
    values = [
        parse_numbers(
            list(body[column]),
            [f"line {start + row + 1}, column {header[column]}" for row in body.index],
            decimal_comma=";" in lines[start],
        )
        for column in columns
    ]
    padded = np.vstack([np.stack(values, axis=1), np.full(len(levels), np.nan)])
    return [header[column] for column in columns], padded[:-1] if rows is None else padded[rows]


def write_table(path: str | Path, columns: Mapping[str, Any] | pd.DataFrame) -> None:
    """A CSV file. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    table = pd.DataFrame(columns)
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].map(as_cell, na_action="ignore")
    with replacing(path) as draft:
        table.to_csv(draft, index=False)


def as_cell(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and _number(text) is None else text


def _header_line(lines: Sequence[str], levels: Sequence[str]) -> int:
    """The line that names the levels. A title above it may mention them too, but not as cells."""
    edge = r"""[,;|"'\t]"""
    spellings = [r"[-_ ]*".join(map(re.escape, name_key(level))) for level in levels]
    # A whole cell counts for more than a word among others, which is all that spaces as separators leave.
    patterns = [
        re.compile(pattern, re.I)
        for name in spellings
        for pattern in (rf"(^|{edge}) *{name} *({edge}|$)", rf"(^|{edge}| ){name}( |{edge}|$)")
    ]
    scores = [sum(bool(pattern.search(line)) for pattern in patterns) for line in lines[:100]]
    if not max(scores):
        first = next((line for line in lines if line.strip()), "")
        raise MissingLevelError(
            f"No column is named {levels[0]!r}; the table begins {first[:120]!r}. "
            "Name the levels as its header does, and save it as CSV in UTF-8."
        )
    return int(np.argmax(scores))


def _column(level: str, header: list[str]) -> int:
    index = find_name(level, header)
    if index is None:
        raise MissingLevelError(f"No column is named {level!r}. Choose from {', '.join(header)}.")
    if header.count(header[index]) > 1:
        raise MfjaxError(f"Two columns are named {level!r}. Rename or remove one.")
    return index
