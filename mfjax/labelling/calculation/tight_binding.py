"""The GFN-xTB methods, through tblite."""

from importlib.util import find_spec

import numpy as np
from ase import units
from jaxtyping import Float

from mfjax.data import Dataset, Level
from mfjax.errors import MfjaxError
from mfjax.labelling.calculation.convergence import NotConvergedError
from mfjax.names import name_key

_NAMES = {"gfn2-xtb": "GFN2-xTB", "gfn1-xtb": "GFN1-xTB"}
_HEAVIEST = 86
_ACCURACY = 0.01  # tblite's factor on its thresholds, at which forces are converged to about 1e-7


def level_named(name: str) -> Level | None:
    """The level of that name if it is one of these methods, which have no basis to choose."""
    method, slash, _ = name.partition("/")
    found = next((own for own in _NAMES if name_key(method) in (name_key(own), own[:4])), None)
    if found and slash:
        raise MfjaxError(f"{found} has a basis of its own. Write the level as {found}.")
    return Level(found, "", None, None) if found else None


def is_tight_binding(level: Level) -> bool:
    return level.method in _NAMES


def check_frames(data: Dataset, level: Level) -> None:
    if not find_spec("tblite"):
        raise MfjaxError(f"{level.name} needs tblite. Install mfjax's extra `xtb`.")
    faults = {
        "has an element past radon": (data.numbers > _HEAVIEST).any(axis=1),
        "has a charge and a spin that do not fit": (data.numbers.sum(axis=1) - data.charges - data.spins) % 2
        == 1,
    }
    for fault, frames in faults.items():
        if frames.any():
            raise MfjaxError(
                f"Frame {data.ids[frames.argmax()]} {fault}, for {level.name}. Mend or remove it."
            )


def energy_and_forces(
    frame: Dataset, level: Level, max_cycles: int
) -> tuple[float, Float[np.ndarray, "atoms 3"]]:
    """In hartree and bohr, at tblite's electronic temperature of 300 K."""
    from tblite.exceptions import TBLiteRuntimeError
    from tblite.interface import Calculator

    numbers, positions = frame.frame(0)
    state = float(frame.charges[0]), int(frame.spins[0])
    try:
        calculator = Calculator(_NAMES[level.method], numbers, positions / units.Bohr, *state)
        for setting in (("verbosity", 0), ("accuracy", _ACCURACY), ("max-iter", max_cycles)):
            calculator.set(*setting)
        result = calculator.singlepoint()
    except TBLiteRuntimeError as error:
        raise NotConvergedError(f"tblite: {error}") from error
    return float(result.get("energy")), -result.get("gradient")
