"""The ways in which a table and the frames may spell the same names."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from os.path import commonprefix

from mfjax.data.tables.parsing import plain_number

# An apostrophe that marks text in a spreadsheet, an extension, or the slash after a folder.
_AROUND_PATH = re.compile(r"^'+|\.[A-Za-z]\w*$|[/\\]+$")
_BETWEEN_WORDS = re.compile(r"[\s_]+|(?<=[^\W\d])-(?=[^\W\d])")


class Names:
    """A column's cells, or one name for each frame, in spellings from the strictest to the loosest.

    `key` is the frames' key that holds them. It is empty for their ids, files and comments.
    """

    def __init__(self, written: Sequence[str], key: str = "") -> None:
        self.written, self.key = list(written), key

    @cached_property
    def stems(self) -> list[str]:
        """What `runs/007.log` and `7/orca.out` share with `7` and `7.0`."""
        paths = [_AROUND_PATH.sub("", name).replace("\\", "/") for name in self.written]
        return [_number(name.strip()) for name in _telling_parts(paths)]

    @cached_property
    def folded(self) -> list[str]:
        """The stems in one letter case, and with one mark between words."""
        return [_BETWEEN_WORDS.sub("_", stem.casefold()) for stem in self.stems]

    @cached_property
    def affixes(self) -> tuple[str, str]:
        """The words with which all begin and end: `conf` and `_sp` for conf1_sp and conf12_sp."""
        if not self.are_words:
            return "", ""
        start = _shared_start(self.folded)
        return start, _shared_start([name[len(start) :][::-1] for name in self.folded])[::-1]

    @cached_property
    def cores(self) -> list[str]:
        """What lies between the affixes."""
        start, end = self.affixes
        if not (start or end):
            return self.folded
        return [_number(name[len(start) : len(name) - len(end)]) for name in self.folded]

    @cached_property
    def are_whole(self) -> bool:
        """Whether all are whole numbers, and nothing else."""
        return all(stem.isdecimal() for stem in self.stems)

    @cached_property
    def are_words(self) -> bool:
        """Whether most are no numbers, to judge by the first few."""
        first = self.folded[:20]
        return 2 * sum(plain_number(name) is None for name in first) > len(first)

    def count_rows(self) -> bool:
        """Whether they are 0, 1, 2 and so on in order, or the same from 1."""
        first = int(self.stems[0] == "1")
        return all(stem == str(row) for row, stem in enumerate(self.stems, first))

    def extend(self, other: "Names") -> bool:
        """Whether the affixes hold those of `other`, as conf1_sp does of conf1, and train_1 not of test_1."""
        return self.affixes[0].endswith(other.affixes[0]) and self.affixes[1].startswith(other.affixes[1])

    def beside(self, other: "Names") -> Iterator[tuple[list[str], list[str]]]:
        """Both as written, as stems, in one case, and as cores."""
        yield self.written, other.written
        yield self.stems, other.stems
        yield self.folded, other.folded
        yield self.cores, other.cores


def _telling_parts(paths: list[str]) -> list[str]:
    """The last parts of each path that tell it from the others, less those with which all end."""
    if not any("/" in path for path in paths):
        return paths
    backwards = [path.split("/")[::-1] for path in paths]
    filled = [parts for parts in backwards if parts != [""]]
    count = len(set(paths))
    start = min(len(commonprefix(filled)), min(map(len, filled)) - 1) if count > 1 else 0  # noqa: RUF071
    for stop in range(start + 1, max(map(len, backwards))):
        names = ["/".join(parts[start:stop][::-1]) for parts in backwards]
        if len(set(names)) == count:
            return names
    return ["/".join(parts[start:][::-1]) for parts in backwards]


def _number(text: str) -> str:
    """One spelling for each number. Other text stays as it is."""
    if text.isdecimal():
        return text.lstrip("0") or "0"
    value = plain_number(text.lower().replace(",", "."))
    return text if value is None else repr(value).removesuffix(".0")


def _shared_start(names: list[str]) -> str:
    """The start that all `names` share, without cutting a number or a word in two."""
    shared = commonprefix(names)  # noqa: RUF071 (these are no paths)
    start = re.sub(r"((?<=_)-)?\d*$", "", shared)
    if any(name[len(start) : len(start) + 1].isalpha() for name in names):
        return re.sub(r"[^\W\d_]+$", "", start)
    return start
