"""Where a trained network comes from: a user's file, or those that ship with mfjax."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from flax import nnx

from mfjax.data import Dataset, Level
from mfjax.errors import MfjaxError
from mfjax.hamiltonian.network import Network
from mfjax.hamiltonian.storage import read_network
from mfjax.names import choose, find_name

PRETRAINED = ("pbe/def2-svp", "b3lyp/def2-svp")
"""The levels at which a network ships with mfjax."""
_ELEMENTS = (1, 6, 7, 8, 9, 15, 16, 17)


def pretrained(level: str, *, grid_level: int | None = None, auxbasis: str | None = None) -> Network:
    """The network that ships for `level`, for neutral closed-shell molecules of H, C, N, O, F, P, S and Cl.

    It predicts on the grid and in the auxiliary basis that are given: by default those of `mfjax.label`.
    """
    name = choose("shipped network for", str(level), PRETRAINED)
    return _shipped(name).at_level(Level.parse(name, grid_level=grid_level, auxbasis=auxbasis))


def load(path: str | Path, *, backbone: nnx.Module | None = None) -> Network:
    """Read a network that `Network.save` wrote or, given a level in place of a file, the `pretrained` one.

    One with your own `backbone` needs a module that is built as that one was. A copy of it is filled.
    """
    if (name := shipped_as(path)) and backbone is None:
        return pretrained(name)
    if not Path(path).is_file():
        raise MfjaxError(
            f"{path} does not exist. Check the path, or name a shipped network: {' or '.join(PRETRAINED)}."
        )
    return Network(*read_network(path, backbone))


def shipped_as(path: str | Path) -> str | None:
    """The level that `path` spells, unless there is such a file."""
    index = None if Path(path).is_file() else find_name(Path(path).as_posix(), PRETRAINED)
    return None if index is None else PRETRAINED[index]


def shipped_for(level: Level, datasets: Sequence[Dataset]) -> str | None:
    """The level of the shipped network that predicts these frames as it is."""
    index = find_name(level.name, PRETRAINED)
    fits = all(np.isin(data.numbers, (0, *_ELEMENTS)).all() and not data.charges.any() for data in datasets)
    return PRETRAINED[index] if fits and index is not None else None


def file_of(name: str) -> Path:
    return Path(__file__).with_name("weights") / f"{name.replace('/', '_')}.h5"


@cache
def _shipped(name: str) -> Network:
    return Network(*read_network(file_of(name), None))
