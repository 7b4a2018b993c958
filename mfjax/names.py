"""Names as users spell and list them."""

import re
from collections.abc import Iterable, Sequence

from mfjax.errors import MfjaxError


def name_key(name: str) -> str:
    """What two spellings of one name share: `def2-SVP` and `def2svp` have the same key."""
    return re.sub(r"[-_\s]", "", name).casefold()


def find_name(name: str, names: Sequence[str]) -> int | None:
    """The position of `name` in `names`. An exact match wins over another spelling."""
    if name in names:
        return names.index(name)
    matches = [i for i, other in enumerate(names) if name_key(other) == name_key(name)]
    if len({names[i] for i in matches}) > 1:
        spellings = " or ".join(repr(names[i]) for i in matches)
        raise MfjaxError(f"{name!r} could mean {spellings}. Spell it as the data does.")
    return matches[0] if matches else None


def choose(what: str, name: str, choices: Iterable[str]) -> str:
    """The one of `choices` that `name` spells."""
    names = list(choices)
    index = find_name(name, names)
    if index is None:
        raise MfjaxError(f"There is no {what} {name!r}. Choose from {', '.join(names)}.")
    return names[index]


def split_names(names: Iterable[str] | str | None) -> list[str]:
    """A list of names, from one or from text with commas. The comma in `6-31g(d,p)` separates nothing."""
    if isinstance(names, str):
        return [name.strip() for name in re.split(r",(?![^(]*\))", names) if name.strip()]
    return [] if names is None else list(names)
