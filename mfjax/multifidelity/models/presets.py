"""The recipe of Vinod and Zaspel's benchmark, under the name "paper"."""

from mfjax.errors import MfjaxError
from mfjax.names import choose
from mfjax.runtime.precision import is_float32

DESCRIPTOR, METHOD, RIDGE = "coulomb", "mfml", 1e-10
TARGET_SIZES = tuple(2**power for power in range(1, 12))
DRAWS = 10
_LENGTH_SCALES = {"energy": 150.0, "excitation": 20.0, "electronic_dipole": 3000.0}


def is_paper(preset: str | None) -> bool:
    return preset is not None and choose("preset", preset, ["paper"]) == "paper"


def hyperparameters(name: str, length_scale: float | None, ridge: float | None) -> tuple[float, float | None]:
    """The paper's length scale for the property `name`, and its ridge, unless they are given.

    Float32 cannot hold that ridge, so there it is left to be tuned.
    """
    length_scale = length_scale or _LENGTH_SCALES.get(name.rstrip("_0123456789"))
    if length_scale is None:
        raise MfjaxError(
            f"The paper has length scales for {', '.join(_LENGTH_SCALES)}, but none for {name}. Give one."
        )
    return length_scale, RIDGE if ridge is None and not is_float32() else ridge
