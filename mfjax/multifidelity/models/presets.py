"""The defaults of `fit` and `curves`, and the recipe of Vinod and Zaspel's benchmark in their place."""

from collections.abc import Mapping
from dataclasses import dataclass

from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.names import choose
from mfjax.runtime.precision import is_float32


@dataclass(frozen=True)
class Recipe:
    """What holds unless the user says otherwise. None leaves the choice to the data."""

    name: str | None = None
    method: str = "cokriging"
    descriptor: str | None = None
    length_scales: Mapping[str, float] | None = None  # by property
    ridge: float | None = None
    offset_terms: int | None = None  # the leading columns of the offsets' design that are used
    # The rest is for studies.
    draws: int = 5
    target_sizes: tuple[int, ...] | None = None
    energy_unit: str | None = None
    pool_means: bool = False  # centre each level by its mean over the pool, in place of a model's own offsets
    random_split: bool = False  # hold out shuffled frames, in place of a stretch, and keep duplicates

    def hyperparameters(
        self, name: str, kernel: object, length_scale: float | None, ridge: float | None
    ) -> tuple[float | None, float | None]:
        """The length scale and ridge for the property `name`. A kernel object brings its own length scale.

        Float32 cannot hold a recipe's ridge, so there it is left to be tuned.
        """
        if self.length_scales and not length_scale and not isinstance(kernel, Kernel):
            length_scale = self.length_scales.get(name.rstrip("_0123456789"))
            if length_scale is None:
                raise MfjaxError(
                    f"The {self.name} has length scales for {', '.join(self.length_scales)}, "
                    f"but none for {name}. Give one."
                )
        return length_scale, self.ridge if ridge is None and not is_float32() else ridge


PAPER = Recipe(
    name="paper",
    method="mfml",
    descriptor="coulomb",
    length_scales={"energy": 150.0, "excitation": 20.0, "electronic_dipole": 3000.0},
    ridge=1e-10,
    offset_terms=1,
    draws=10,
    target_sizes=tuple(2**power for power in range(1, 12)),
    energy_unit="kcal/mol",
    pool_means=True,
    random_split=True,
)
_PRESETS = {"paper": PAPER}


def recipe_for(preset: str | None) -> Recipe:
    return Recipe() if preset is None else _PRESETS[choose("preset", preset, _PRESETS)]
