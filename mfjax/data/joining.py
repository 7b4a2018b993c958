"""Which row of a table belongs to which frame."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Int

from mfjax.data.names import name_key
from mfjax.data.numbers import plain_number
from mfjax.errors import MfjaxError

_COUNTERS = ("", "#", "id", "frame", "index", "idx", "row", "unnamed:0")
_NAMING = re.compile(r"(mol|molecule|structure|conf|conformer|geometry|frame|file|xyz)?(id|name|file|path)?")
_AROUND_STEM = re.compile(r"^.*[/\\]|\.[A-Za-z]\w*$")
Places = Int[np.ndarray, " frames"]


def is_identifier(header: str) -> bool:
    """Whether a column's header says that it names or counts the frames."""
    return name_key(header) in _COUNTERS or bool(_NAMING.fullmatch(name_key(header)))


def natural_key(name: str) -> str:
    """Sorts m2 before m10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def join(
    columns: Mapping[str, Sequence[str]], count: int, ids: Sequence[str], names: Sequence[Sequence[str]]
) -> Places | None:
    """Each frame's row among `count`, -1 where it has none; or None if the rows go by position.

    `names` holds every way in which the frames are named, with `ids` first unless they are mere row numbers.
    """
    has_ids = bool(names) and list(names[0]) == list(ids)
    by_id = next((header for header in columns if name_key(header) == "id"), None)
    if by_id is not None and has_ids:
        pairs = zip(_spellings(columns[by_id]), _spellings(ids), strict=True)
        distinct = ((cells, frames) for cells, frames in pairs if len(set(frames)) == len(frames))
        return _match(*max(distinct, key=lambda pair: len(set(pair[0]) & set(pair[1]))))
    ways = [
        (frames, own) for way in names for frames in _spellings(way) if len(own := set(frames)) == len(ids)
    ]
    # A mere counter, such as a DataFrame's index, yields to a column that names the frames.
    for counters in (False, True):
        chosen = {h: c for h, c in columns.items() if (name_key(h) in _COUNTERS and h != by_id) == counters}
        if (places := _by_name(chosen, ways)) is not None:
            return places
        if not counters:
            _check_strangers(chosen, ways)
    return _by_number(columns, count, len(ids))


def _by_name(
    columns: Mapping[str, Sequence[str]], ways: Sequence[tuple[list[str], set[str]]]
) -> Places | None:
    """The join by a column whose cells all name frames, or which names them all."""
    found: dict[str, Places] = {}
    for header, column in columns.items():
        for cells in _spellings(column) if ways else ():
            own = set(cells)
            if len(own) == len(cells) or (is_identifier(header) and 2 * len(own) > len(cells)):
                for frames, known in ways:
                    if header not in found and (own <= known or known <= own):
                        found[header] = _match(cells, frames)
    found = {header: places for header, places in found.items() if is_identifier(header)} or found
    headers = list(found)
    for other in headers[1:]:
        if (found[other] != found[headers[0]]).any():
            raise MfjaxError(f"The columns {headers[0]!r} and {other!r} name different frames. Remove one.")
    return found[headers[0]] if headers else None


def _check_strangers(
    columns: Mapping[str, Sequence[str]], ways: Sequence[tuple[list[str], set[str]]]
) -> None:
    """Refuse names that match no frame, unless the frames have none and the rows are in their order."""
    worded = [frames for frames, _ in ways if plain_number(frames[0]) is None]
    for header, cells in columns.items():
        if len(set(cells)) == len(cells) > 1 and plain_number(_stem(cells[0])) is None:
            if any(2 * len(known.intersection(cells)) >= len(cells) for _, known in ways):
                _match(list(cells), max(ways, key=lambda way: len(way[1].intersection(cells)))[0])
            if is_identifier(header) and (worded or list(cells) != sorted(cells, key=natural_key)):
                frames = f"The first is called {worded[0][0]!r}" if worded else "They have no names"
                raise MfjaxError(
                    f"The column {header!r} holds names such as {cells[0]!r}, which match no frame. "
                    f"{frames}. "
                    "Name both alike, or remove the column to join row by row."
                )


def _by_number(columns: Mapping[str, Sequence[str]], count: int, n_frames: int) -> Places | None:
    numbers = [str(row) for row in range(n_frames + 1)]
    for header, cells in sorted(columns.items(), key=lambda column: name_key(column[0]) != "id"):
        if not _stem(cells[0]).isdecimal():
            continue
        keys = list(map(_stem, cells))
        for counting in (numbers[:-1], numbers[1:]):
            complete = count == n_frames and set(keys) == set(counting)
            if is_identifier(header) and (complete or (name_key(header) == "id" and "0" in keys)):
                return _match(keys, counting)
            if complete and keys != counting and n_frames > 2:
                raise MfjaxError(
                    f"The column {header!r} looks like frame numbers in another order. "
                    "Rename it to id if it is, and remove it if not."
                )
    return None


def _spellings(names: Sequence[str]) -> Iterator[list[str]]:
    yield list(names)
    yield list(map(_stem, names))


def _stem(name: str) -> str:
    """What `runs/007.log` shares with `7`."""
    stem = _AROUND_STEM.sub("", name)
    return stem.lstrip("0") or "0" if stem.isdecimal() else stem


def _match(keys: list[str], frames: list[str]) -> Places:
    index = pd.Index(keys)
    if not index.is_unique:
        raise MfjaxError(f"The id {index[index.duplicated()][0]!r} is on two rows. Keep one.")
    rows = index.get_indexer(pd.Index(frames))
    # A table may cover some of the frames, or more than all. Leftovers on both sides mean misspelt ids.
    if (rows < 0).any() and (rows >= 0).sum() < len(keys):
        raise MfjaxError(
            f"The id {index[~index.isin(frames)][0]!r} matches no frame, and frame "
            f"{frames[int(rows.argmin())]!r} has no row. Spell the ids as the frames do."
        )
    return rows
