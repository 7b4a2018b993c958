"""Which row of a table belongs to which frame.

Rows go to the frames that a column names. Failing that they go by their numbers or their position, and
then every column that could name the frames must bear that order out.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Int

from mfjax.data.tables.spellings import Names
from mfjax.data.tables.topics import (
    ROW_COUNTERS,
    is_about_something_else,
    is_counter,
    is_identifier,
    is_namesake,
)
from mfjax.errors import MfjaxError
from mfjax.names import name_key

_REMEDY = "Put the frames' ids in a column called id, or remove this one to join row by row."
Places = Int[np.ndarray, " frames"]


def natural_key(name: str) -> str:
    """Sorts m2 before m10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def join(
    columns: Sequence[tuple[str, Sequence[str]]],
    in_order: Int[np.ndarray, " rows"],
    ids: Sequence[str],
    ways: Sequence[Names],
) -> Places:
    """Each frame's row, or -1 where it has none.

    `columns` are the headers and cells of all but the labels, and `in_order` is the join by position. `ways`
    holds every way in which the frames are named, with `ids` first unless they are mere row numbers.
    """
    table = [(header, Names(cells)) for header, cells in columns]
    has_ids = bool(ways) and not ways[0].key and ways[0].written == list(ids)
    by_id = [column for column in table if name_key(column[0]) == "id"]
    if by_id and has_ids:
        places = _by_name(by_id, ways[:1])
        if places is None:
            raise _misspelt(by_id[0][1], ways[0])
        return places
    # A mere counter yields to a column that names the frames.
    counters = [(header, cells) for header, cells in table if is_counter(header) and cells.are_whole]
    if (places := _by_name([column for column in table if column not in counters], ways)) is not None:
        return places
    if (places := _by_name(counters, ways)) is None:
        places = _by_number(by_id + [column for column in table if column not in by_id], len(ids))
    if places is None and len(in_order) != len(ids):
        raise MfjaxError(
            f"There are {len(in_order)} rows for {len(ids)} frames, and no column names them. Give one row "
            f"per frame, or a column id with the frames' ids, of which the first is {ids[0]!r}."
        )
    places = in_order if places is None else places
    for header, cells in table:
        is_aside = is_about_something_else(header, cells, ways)
        _check_against_names(header, cells, places, ways, is_aside)
        if not is_aside:
            _check_strangers(header, cells, places, ways, has_ids)
    return places


def _by_name(columns: Sequence[tuple[str, Names]], ways: Sequence[Names]) -> Places | None:
    """The join by a column whose cells all name frames, or which names them all."""
    found: dict[str, Places] = {}
    for header, cells in columns:
        if (places := _reading(header, cells, ways)) is not None:
            found[header] = places
    return _agreed({header: places for header, places in found.items() if is_identifier(header)} or found)


def _reading(header: str, cells: Names, ways: Sequence[Names]) -> Places | None:
    """One column's join. Whole numbers match by chance, so they match a key only under its name."""
    found = None
    for frames in ways:
        is_needless = found is not None or (frames.key and cells.are_whole)
        if is_needless and not is_namesake(header, frames.key):
            continue
        if (places := _named_rows(header, cells, frames)) is None:
            continue
        if found is not None and (found != places).any():
            raise MfjaxError(
                f"{_called(header)} matches both the frames' names and their key {frames.key}, which are in "
                "different orders. Put the frames' ids in a column called id."
            )
        found = places
    return found


def _agreed(joins: Mapping[str, Places]) -> Places | None:
    headers = list(joins)
    for other in headers[1:]:
        if (joins[other] != joins[headers[0]]).any():
            raise MfjaxError(f"The columns {headers[0]!r} and {other!r} name different frames. Remove one.")
    return joins[headers[0]] if headers else None


def _named_rows(header: str, cells: Names, frames: Names) -> Places | None:
    """The join in the strictest spelling that leaves no names over on both sides."""
    for spelling, (ours, theirs) in enumerate(cells.beside(frames)):
        own, known = set(ours), set(theirs)
        is_distinct = len(own) == len(ours) or (is_identifier(header) and 2 * len(own) > len(ours))
        if not is_distinct or len(known) < len(theirs):
            return None
        if own <= known or known <= own:
            by_cores = spelling == 3
            if by_cores and not _cores_suffice(header, cells, frames):
                return None
            places = _rows(ours, theirs)
            may_be_position = (by_cores or name_key(header) in ROW_COUNTERS) and cells.count_rows()
            if may_be_position and len(ours) == len(theirs) and ours != theirs:
                raise MfjaxError(
                    f"{_called(header)} counts the rows, and also matches the frames' names, which are in "
                    f"another order: the first is {frames.written[0]!r}. Put those names in a column id."
                )
            return places
        # Where most names match as they are, a stray one is another molecule, as Co is to CO.
        if spelling and 2 * len(own & known) > min(len(own), len(known)):
            return None
    return None


def _cores_suffice(header: str, cells: Names, frames: Names) -> bool:
    """Whether names that share their cores are the same. The 2 in conf2 may also be a rank or a row."""
    if min(len(cells.cores), len(frames.cores)) < 2 or not (cells.extend(frames) or frames.extend(cells)):
        return False
    if cells.are_words and frames.are_words:
        return True
    if is_identifier(header):
        return cells.are_words or not is_counter(header)
    ordered = sorted(cells.cores, key=natural_key)
    return set(ordered) == set(frames.cores) and not Names(ordered).count_rows()


def _by_number(columns: Sequence[tuple[str, Names]], n_frames: int) -> Places | None:
    """The join by a column of the frames' row numbers. Only `id` may hold some of them, or more than all."""
    numbers = [str(row) for row in range(n_frames + 1)]
    for header, cells in columns:
        if not (is_identifier(header) and cells.are_whole):
            continue
        own, is_id = set(cells.stems), name_key(header) == "id"
        for counting, telltale in ((numbers[:-1], "0"), (numbers[1:], numbers[-1])):
            known = set(counting)
            if is_id and telltale in own and (own <= known or (telltale == "0" and known <= own)):
                return _rows(cells.stems, counting)
            if own == known and len(cells.stems) == n_frames:
                return _rows(cells.stems, counting)
        if is_id and "0" in own:
            raise _misspelt(cells, Names(numbers[:-1]))
        if is_id and own < set(numbers):
            raise MfjaxError(
                f"The frames have no names, and {header!r} may count them from 0 or from 1. "
                f"Add a row without a label, whose id is 0 if from 0, and {n_frames} if from 1."
            )
    return None


def _check_against_names(
    header: str, cells: Names, places: Places, ways: Sequence[Names], is_aside: bool
) -> None:
    """Refuse a column that is much like some names of the frames, and has them in another order."""
    counts = cells.count_rows()
    if counts and is_counter(header):
        return
    only_whole = counts or (is_counter(header) and cells.are_whole)
    for frames in ways:
        for spelling, (ours, theirs) in enumerate(cells.beside(frames)):
            shared = Counter(ours) & Counter(theirs)
            mostly = 2 * len(shared) > len(ours) and not (only_whole or (is_aside and spelling == 3))
            if not (mostly or shared.total() == len(ours) == len(theirs)):
                continue
            for frame, row in enumerate(places.tolist()):
                if (
                    row >= 0
                    and ours[row] != theirs[frame]
                    and (ours[row] in shared or theirs[frame] in shared)
                ):
                    is_other_key = frames.key and not is_namesake(header, frames.key)
                    by_key = f" To join by that key, call it {frames.key}." if is_other_key else ""
                    raise MfjaxError(
                        f"{_called(header)} looks like the frames' names in another order: it has "
                        f"{cells.written[row]!r} for the frame with {frames.written[frame]!r}. "
                        f"{_REMEDY}{by_key}"
                    )
            return


def _check_strangers(header: str, cells: Names, places: Places, ways: Sequence[Names], has_ids: bool) -> None:
    """Refuse names that the frames' own do not bear out, and numbers that are out of order."""
    rows, says_so = places[places >= 0].tolist(), is_identifier(header)
    cores = [cells.cores[row] for row in rows]
    if 2 * len(set(cores)) <= max(len(cores), 2) or (name_key(header) in ROW_COUNTERS and cells.are_whole):
        return
    if not cells.are_words:
        numbers = [int(core) for core in cores if core.isdecimal()]
        is_shuffled = 2 * len(numbers) > len(cores) and numbers != sorted(numbers)
        if is_shuffled and (says_so or max(numbers) <= len(places)):
            raise MfjaxError(f"{_called(header)} looks like frame numbers in another order. {_REMEDY}")
        return
    rivals = ways if says_so else ways[: int(has_ids)]
    named = [way for way in rivals if way.are_words and len(set(way.written)) == len(places)]
    if not says_so and any(way.cores == cores for way in named):
        return
    is_numbered = all(core[:1].isdecimal() for core in cores) and bool(cells.affixes[0] or cells.affixes[1])
    if named or (cores != sorted(cores, key=natural_key) and (says_so or is_numbered)):
        frames = f"The first is called {named[0].written[0]!r}" if named else "They have no names"
        raise MfjaxError(
            f"{_called(header)} holds names such as {cells.written[0]!r}, which match no frame or only some. "
            f"{frames}. {_REMEDY}"
        )


def _rows(keys: list[str], frames: list[str]) -> Places:
    index = pd.Index(keys)
    if not index.is_unique:
        raise MfjaxError(f"The id {index[index.duplicated()][0]!r} is on two rows. Keep one.")
    return index.get_indexer(pd.Index(frames))


def _misspelt(cells: Names, frames: Names) -> MfjaxError:
    """A table may cover some of the frames, or more than all. Leftovers on both sides mean misspelt ids."""
    spellings = [(cells.written, frames.written), (cells.stems, frames.stems)]
    ours, theirs = max(spellings, key=lambda pair: len(set(pair[0]) & set(pair[1])))
    stray = ~pd.Index(ours).isin(theirs)
    return MfjaxError(
        f"The id {cells.written[stray.argmax()]!r} matches no frame, and frame "
        f"{frames.written[_rows(ours, theirs).argmin()]!r} has no row. Spell the ids as the frames do."
    )


def _called(header: str) -> str:
    return f"The column {header!r}" if header else "The index, or column without a header,"
