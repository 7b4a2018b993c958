"""What a column is about: the frames' names, a count of the rows, or something else."""

import re
from collections.abc import Sequence

from mfjax.data.tables.spellings import Names
from mfjax.names import name_key

ROW_COUNTERS = ("", "#", "row", "unnamed:0")
_COUNTERS = (*ROW_COUNTERS, "frame", "index", "idx")
_NAMING = re.compile(
    r"(mol|molecule|structure|conf|conformer|config|configuration|geom|geometry|snapshot|frame|file|xyz|job)?"
    r"(id|name|file|path|index|idx|number|no\.?|nr\.?)?"
)
_OTHER_TOPICS = re.compile(
    r"(?<![a-z])(host(name)?|node|queue|partition|user|date|timestamp|(wall|cpu|run)[-_ ]?time|elapsed|second"
    r"|duration|point[-_ ]?group|symmetry|smiles|inchi(key)?|note|remark|comment|description|status|message)"
    r"s?(?![a-z])"
)
_UNIT = r"[fpnμum]?s|sec|m|min|h|hr|d|days?|k|°c?|deg|å|ang|bohr|[np]m|bar|atm|[kmg]?pa|[kmg]i?b|%|m?ev"
# 300K, 1m11s and 2024-03-01 12:00.
_QUANTITY = re.compile(rf"([-+]?\d[\d.]*+ ?({_UNIT}) ?)+|\d[-+\d:./tz ]*")


def is_identifier(header: str) -> bool:
    """Whether a column's header says that it names or counts the frames."""
    return is_counter(header) or bool(_NAMING.fullmatch(name_key(header)))


def is_counter(header: str) -> bool:
    """Whether a column's header suits a mere count of the rows, such as a DataFrame's index."""
    return name_key(header) in _COUNTERS


def is_namesake(header: str, key: str) -> bool:
    """Whether a column is called as a key is: `Time (fs)` is as `time_fs`, and as `time`."""
    spellings = (header, re.sub(r"[(\[].*", "", header))
    return bool(key) and _letters(key) in map(_letters, spellings)


def _letters(name: str) -> str:
    return re.sub(r"\W", "", name_key(name))


def is_about_something_else(header: str, cells: Names, ways: Sequence[Names]) -> bool:
    """Whether a column holds quantities, a scheduler's numbers, or a topic that is no frame's name."""
    if name_key(header) == "jobid" and cells.are_whole:
        return min(map(int, cells.stems)) > len(cells.stems)
    if is_identifier(header):
        return False
    texts = [cell.casefold() for cell in cells.written]
    if cells.are_words and 2 * sum(bool(_QUANTITY.fullmatch(text)) for text in texts) > len(texts):
        return True
    if not _OTHER_TOPICS.search(header.lower()):
        return False
    known = {name for way in ways if way.are_words and not way.key for name in way.folded}
    return 2 * sum(not known.isdisjoint(text.split()) for text in texts) <= len(texts)
