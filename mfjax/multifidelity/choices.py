"""Looking up a method, kernel or descriptor by name."""

from collections.abc import Iterable

from mfjax.data.levels import find_name
from mfjax.errors import MfjaxError


def choose(what: str, name: str, choices: Iterable[str]) -> str:
    """The one of `choices` that `name` spells."""
    names = list(choices)
    index = find_name(name, names)
    if index is None:
        raise MfjaxError(f"There is no {what} {name!r}. Choose from {', '.join(names)}.")
    return names[index]
