"""Which row of a table belongs to which frame."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Int

from mfjax.data.levels import name_key
from mfjax.errors import MfjaxError

_COUNTERS = ("", "id", "frame", "index", "idx", "row", "unnamed:0")


def join(
    columns: Mapping[str, Sequence[str]], count: int, ids: Sequence[str], names: Sequence[Sequence[str]]
) -> Int[np.ndarray, " frames"] | None:
    """Each frame's row among `count`, -1 where it has none; or None if no column tells the frames apart.

    `names` holds every way in which the frames are named, with `ids` first unless they are mere row numbers.
    """
    named = [cells for header, cells in columns.items() if name_key(header) == "id"]
    has_ids = bool(names) and list(names[0]) == list(ids)
    pairs = [
        (list(map(spell, cells)), list(map(spell, frames)))
        for frames in (names[:1] if named and has_ids else names)
        for cells in named or columns.values()
        for spell in (str, _stem)
    ]
    pairs = [(cells, frames) for cells, frames in pairs if len(set(frames)) == len(frames)]
    hits = [len(set(cells) & set(frames)) for cells, frames in pairs]
    if any(hits) or (named and has_ids):
        return _match(*pairs[int(np.argmax(hits))])
    numbers = [str(row) for row in range(len(ids))]
    for header, cells in sorted(columns.items(), key=lambda column: name_key(column[0]) != "id"):
        keys, is_counter = list(map(_stem, cells)), name_key(header) in _COUNTERS
        for counting in (numbers, [*numbers[1:], str(len(ids))]):
            complete = count == len(ids) and set(keys) == set(counting)
            if is_counter and (complete or (name_key(header) == "id" and "0" in keys)):
                return _match(keys, counting)
            if complete and keys != counting and len(ids) > 2:
                raise MfjaxError(
                    f"The column {header!r} looks like frame numbers in another order. "
                    "Rename it to id if it is, and remove it if not."
                )
    return None


def _stem(name: str) -> str:
    """What `runs/007.log` shares with `7`."""
    stem = re.sub(r"^.*[/\\]|\.[A-Za-z]\w*$", "", name)
    return str(int(stem)) if stem.isdecimal() else stem


def _match(keys: list[str], frames: list[str]) -> Int[np.ndarray, " frames"]:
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
