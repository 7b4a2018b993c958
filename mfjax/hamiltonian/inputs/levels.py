"""Which level of theory a run is at, and which labels belong to it."""

import numpy as np

from mfjax.data import Dataset, Level, Matrices
from mfjax.data.levels import CORRELATED_METHODS
from mfjax.dft.functionals.functional import Functional
from mfjax.errors import MfjaxError
from mfjax.names import name_key

DEFAULT_LEVEL = "pbe/def2-svp"


def choose_level(
    labelled: Dataset | None,
    start: Level | None,
    level: str | Level | None,
    grid_level: int | None,
    auxbasis: str | None,
) -> Level:
    """The one level on which the labels and the caller's settings agree, and by default that of `start`."""
    name = level.name if isinstance(level, Level) else level and Level.parse(level).name
    fixed = None if labelled is None else _stored_level(labelled, name or (start and start.name))
    defaults = level if isinstance(level, Level) else fixed or start or Level.parse(DEFAULT_LEVEL)
    wanted = Level.parse(
        name or defaults.name,
        grid_level=defaults.grid_level if grid_level is None else grid_level,
        auxbasis=auxbasis or defaults.auxbasis or "none",
    )
    if fixed is not None and not fixed.matches(wanted):
        raise MfjaxError(
            f"The labels are at {fixed}, and {wanted} was asked for. "
            "Leave out the level, the grid level and the auxiliary basis."
        )
    if start is not None and name_key(start.basis) != name_key(wanted.basis):
        raise MfjaxError(
            f"The starting network is at {start.name}, and cannot change its basis for {wanted.name}. "
            "Keep the basis, or train a new network."
        )
    if wanted.method in CORRELATED_METHODS:
        raise MfjaxError(f"{wanted.name} has no Fock matrix of its own. Choose hf or a density functional.")
    try:
        Functional.named(wanted.method)
    except MfjaxError as error:  # whose remedy, a functional of one's own, is for `dft` alone
        remedy = "Label the frames anew with" if fixed else "As the level's method, give"
        cause = str(error).rpartition(". ")[0]
        raise MfjaxError(
            f"No network can be trained at {wanted.name}: {cause}. "
            f"{remedy} hf or a semilocal or hybrid functional."
        ) from error
    return fixed or wanted


def labelled_level(data: Dataset, level: Level) -> Level:
    """`level` with the grid and the auxiliary basis of the Fock matrices that `data` has under its name."""
    levels = _stored_levels(data)
    stored = next((found for found in levels if name_key(found.name) == name_key(level.name)), None)
    if stored is None:
        raise MfjaxError(
            f"The labels are at {' and '.join(map(str, levels))}, and the network is at {level}. Label the "
            "bare frames anew at the network's level."
        )
    return stored


def matrices_at(data: Dataset, stored: Level) -> tuple[Dataset, Matrices]:
    """The frames of `data` that have a Fock matrix at one of its `stored` levels, and those matrices."""
    name = next(name for name in data.hamiltonians if data.level(name) == stored)
    frames = data[np.flatnonzero(data.hamiltonians[name].mask)]
    return frames, frames.hamiltonians[name]


def _stored_levels(data: Dataset) -> list[Level]:
    """The levels at which `data` has computed Fock matrices."""
    known = [data.level(key) for key, matrices in data.hamiltonians.items() if matrices.mask.any()]
    levels = [level for level in known if level is not None]
    if not levels:
        what = "only predicted Fock matrices, which are not labels" if known else "no Fock matrices"
        raise MfjaxError(f"The data holds {what}. Compute them with `mfjax label --hamiltonian`.")
    return levels


def _stored_level(data: Dataset, name: str | None) -> Level:
    """The level of the Fock matrices called `name`, or else the only one that there is."""
    levels = _stored_levels(data)
    named = [level for level in levels if name and name_key(level.name) == name_key(name)]
    if not named and len(levels) > 1:
        names = " and ".join(level.name for level in levels)
        remedy = f"None is at {name}: use one of them as the level." if name else "Name one as the level."
        raise MfjaxError(f"The data holds Fock matrices at {names}. {remedy}")
    return (named or levels)[0]
