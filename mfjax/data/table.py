"""CSV tables: labels joined to their frames, and predictions written out."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from mfjax.data.files import replacing
from mfjax.data.levels import find_name, name_key
from mfjax.errors import MfjaxError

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
                f"{cells[row]!r} at {places[row]} is not a plain number. Write it like -1234.5, or leave it empty."
            )
    return np.array(numbers, dtype=np.float64)


def _number(text: str) -> float | None:
    """A number with a decimal point, perhaps with its thousands grouped or with Fortran's exponent, 1.0d-3."""
    if not _NUMBER.fullmatch(text) or _AMBIGUOUS.fullmatch(text):
        return None
    return float(re.sub("[, ']", "", text).replace("d", "e"))


def read_table(
    path: Path, levels: Sequence[str], ids: Sequence[str], *, has_ids: bool
) -> tuple[list[str], Float[np.ndarray, "frames levels"]]:
    """The table's spelling of `levels` and their values for the frames `ids`, NaN in the gaps.

    `has_ids` is false when the frames came without names, so that `ids` are just their row numbers.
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
    key = _id_column(header, filled, columns, ids if has_ids else [])
    # Without ids, an empty row may stand for a frame that has no label.
    body = body if key is None and len(body) == len(ids) else filled
    values = [
        parse_numbers(
            list(body[column]),
            [f"line {start + row + 1}, column {header[column]}" for row in body.index],
            decimal_comma=";" in lines[start],
        )
        for column in columns
    ]
    rows = _rows(None if key is None else list(body[key]), len(body), ids, has_ids)
    padded = np.vstack([np.stack(values, axis=1), np.full(len(levels), np.nan)])
    return [header[column] for column in columns], padded[rows]


def write_table(path: str | Path, ids: Sequence[str], **columns: Float[np.ndarray, " frames"]) -> None:
    """A row per frame. An id that a spreadsheet would run as a formula gets an apostrophe in front."""
    cells = [f"'{name}" if _FORMULA.match(name) and _number(name) is None else name for name in ids]
    with replacing(path) as draft:
        pd.DataFrame({"id": cells, **columns}).to_csv(draft, index=False)


def _header_line(lines: Sequence[str], levels: Sequence[str]) -> int:
    """The line that names the levels. A title above it may mention them too, but not as cells."""
    edge = r"""[,;|"'\t]"""
    cells = [
        re.compile(
            rf"(^|{edge}| )" + r"[-_ ]*".join(map(re.escape, name_key(level))) + rf"( |{edge}|$)", re.I
        )
        for level in levels
    ]
    scores = [sum(bool(cell.search(line)) for cell in cells) for line in lines[:100]]
    if not max(scores):
        first = next((line for line in lines if line.strip()), "")
        raise MfjaxError(
            f"No column is named {levels[0]!r}; the table begins {first[:120]!r}. "
            "Name the levels as its header does, and save it as CSV in UTF-8."
        )
    return len(scores) - 1 - int(np.argmax(scores[::-1]))


def _column(level: str, header: list[str]) -> int:
    index = find_name(level, header)
    if index is None:
        raise MfjaxError(f"No column is named {level!r}. Choose from {', '.join(header)}.")
    if header.count(header[index]) > 1:
        raise MfjaxError(f"Two columns are named {level!r}. Rename or remove one.")
    return index


def _id_column(header: list[str], body: pd.DataFrame, levels: list[int], ids: Sequence[str]) -> int | None:
    """The column called `id`, or else the one in which most cells are the frames' ids."""
    named = find_name("id", header)
    if named is not None:
        return named
    hits = {
        column: body[column].isin(ids).to_numpy().sum()
        for column in range(len(header))
        if column not in levels
    }
    return max(hits, key=hits.__getitem__) if any(hits.values()) else None


def _rows(
    keys: list[str] | None, count: int, ids: Sequence[str], has_ids: bool
) -> Int[np.ndarray, " frames"]:
    """The table row of each frame, and -1 for a frame without one."""
    if keys is not None and not has_ids and "0" not in keys:
        # Frames without names are numbered from 0. Other ids can only count from 1 or follow the frames' order.
        from_one = set(keys) == {str(row + 1) for row in range(len(ids))}
        keys = [str(int(key) - 1) for key in keys] if from_one else None
    if keys is None:
        if count != len(ids):
            raise MfjaxError(
                f"There are {count} rows for {len(ids)} frames. Give one row per frame, "
                "or match them with an id column and an id= key on each frame."
            )
        return np.arange(count)
    index = pd.Index(keys)
    if not index.is_unique:
        raise MfjaxError(f"The id {index[index.duplicated()][0]!r} is on two rows. Keep one.")
    rows = index.get_indexer(pd.Index(ids))
    # A table may cover some of the frames, or more than all. Leftovers on both sides mean misspelt ids.
    if (rows < 0).any() and (rows >= 0).sum() < count:
        raise MfjaxError(
            f"The id {index[~index.isin(ids)][0]!r} matches no frame, and frame {ids[int(rows.argmin())]!r} "
            "has no row. Spell the ids as the frames do."
        )
    return rows
