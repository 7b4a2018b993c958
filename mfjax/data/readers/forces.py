"""Forces as files hold them: under several names, perhaps as gradients, and in any unit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mfjax.data.labels import Labels
from mfjax.data.readers.keys import ENERGY_WORD, common_unit
from mfjax.data.units import parse_force_unit, unit_factor
from mfjax.errors import MfjaxError
from mfjax.names import name_key

FORCE_NAMES = ("forces", "force", "f", "gradients", "gradient")
_FORCE = re.compile(r"(gradients?|(?<![a-z])grads?(?![a-z]))|forces?|(?<![^_])f(?![^_])")


class ForceColumn(NamedTuple):
    """What the name of a per-atom column says. `stem` is that of its level, and empty for plain `forces`."""

    stem: str
    is_gradient: bool


@lru_cache(maxsize=1024)
def force_column(name: str) -> ForceColumn | None:
    """What `name` says if it is one for forces, as `hf_forces`, `F_hf` and `gradient` are."""
    found = _FORCE.search(name.lower())
    return found and ForceColumn(stem_of(_FORCE.sub("", name.lower(), count=1)), bool(found[1]))


def stem_of(level: str) -> str:
    """What `hf_energy` and `E_hf` share with `hf`."""
    return name_key(ENERGY_WORD.sub("", level.lower()))


@dataclass(frozen=True)
class Stated:
    """What the user says of the forces. It overrides what their file says."""

    gradients: bool = False
    unit: str | None = None

    def __post_init__(self) -> None:
        if self.unit is not None:
            parse_force_unit(self.unit)

    def __bool__(self) -> bool:
        return self.gradients or self.unit is not None


class Forces(NamedTuple):
    """Per Å, with NaN for a label that has none. Each level's unit of energy is None if it is its labels'."""

    values: Float[np.ndarray, "frames levels atoms 3"]
    units: Sequence[str | None]

    def onto(self, labels: Labels, unit: str | None) -> Labels:
        """The labels with these forces, both in `unit` if one is given."""
        own = labels.unit or unit
        if not own and any(self.units):
            raise MfjaxError(
                f"The forces are in {next(filter(None, self.units))} per length, and the labels' unit is not "
                "stated. Give it with --unit (in Python, unit=)."
            )
        factors = np.array([unit_factor(stated, own) if stated and own else 1.0 for stated in self.units])
        return labels.with_forces(self.values * factors[:, None, None]).to(unit)


def per_angstrom(
    force_units: Sequence[str], energy_units: Sequence[str], lengths: Float[np.ndarray, " frames"], name: str
) -> tuple[str | None, Float[np.ndarray, " frames"]]:
    """A unit of energy, and each frame's factor to that unit per Å.

    Forces with no unit of their own are in the frame's unit of energy per its unit of length.
    """
    parsed = {unit: parse_force_unit(unit) for unit in set(force_units) if unit}
    pairs = [
        parsed.get(unit, (energy, length))
        for unit, energy, length in zip(force_units, energy_units, lengths.tolist(), strict=True)
    ]
    unit, factors = common_unit([energy for energy, _ in pairs], name)
    return unit, factors / np.array([length for _, length in pairs])


def restated(labels: Labels, stated: Stated, unit: str | None) -> Labels:
    """Stored labels in `unit`, with their forces taken to be what the user says."""
    if labels.forces is None:
        return labels.to(unit)
    energy, length = parse_force_unit(stated.unit) if stated.unit else (None, 1.0)
    values = labels.forces * (-1 if stated.gradients else 1) / length
    return Forces(values, [energy] * len(labels.levels)).onto(replace(labels, forces=None), unit)
