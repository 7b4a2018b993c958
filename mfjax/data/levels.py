"""Levels of theory and their names."""

import re
from dataclasses import dataclass

from mfjax.data.names import name_key
from mfjax.errors import MfjaxError

DEFAULT_GRID_LEVEL = 3
DEFAULT_AUXBASIS = "def2-universal-jkfit"
CORRELATED_METHODS = ("mp2", "ccsd", "ccsd(t)")
_LADDERS = (
    ("^(hf|scf)", "^mp2", "^ccsd", r"^ccsd\(?t(?!z)"),
    ("sto3g", "321g", "631(?!1)|svp|dz", "6311|tz", "qz", "5z"),
)


def is_dearer(name: str, other: str) -> bool:
    """Whether the names alone show `name` to be higher in its method or basis, and lower in neither."""

    def ranks(level: str) -> list[int | None]:
        key = name_key(level)
        return [
            max((i for i, form in enumerate(forms) if re.search(form, key)), default=None)
            for forms in _LADDERS
        ]

    gaps = [a - b for a, b in zip(ranks(name), ranks(other), strict=True) if a is not None and b is not None]
    # Where only one name shows a method or a basis, the other's might be anything.
    comparable = all((a is None) == (b is None) for a, b in zip(ranks(name), ranks(other), strict=True))
    return comparable and max(gaps, default=0) > 0 <= min(gaps)


@dataclass(frozen=True)
class Level:
    """Everything that decides a computed label. Build one with `Level.parse`.

    `grid_level` is PySCF's, and None for methods without a grid. `auxbasis` is the density-fitting
    basis, and None for exact integrals. `network` is a digest of the weights behind the method "network".
    """

    method: str
    basis: str
    grid_level: int | None
    auxbasis: str | None
    network: str | None = None

    @classmethod
    def parse(cls, name: str, *, grid_level: int | None = None, auxbasis: str | None = None) -> "Level":
        """Read `method/basis`, filling in the default grid and auxiliary basis.

        `auxbasis="none"` asks for exact integrals, which MP2 and coupled cluster always use.
        """
        parts = [part.strip().lower() for part in name.split("/")]
        if len(parts) != 2 or not all(parts):
            raise MfjaxError(f"{name!r} is not a level of theory. Write METHOD/BASIS, such as pbe/def2-svp.")
        method, basis = parts
        grid = DEFAULT_GRID_LEVEL if grid_level is None else grid_level
        if not 0 <= grid <= 9:
            raise MfjaxError(f"There is no grid level {grid}. Choose one from 0 to 9.")
        fitting = (auxbasis or DEFAULT_AUXBASIS).strip().lower()
        correlated = method in CORRELATED_METHODS
        return cls(
            method,
            basis,
            None if correlated or method == "hf" else grid,
            None if correlated or fitting == "none" else fitting,
        )

    @property
    def name(self) -> str:
        """`method/basis`."""
        return f"{self.method}/{self.basis}"

    def matches(self, other: "Level") -> bool:
        """Whether both give the same labels, however their parts are spelled."""
        return name_key(str(self)) == name_key(str(other))

    def __str__(self) -> str:
        grid = [] if self.grid_level is None else [f"grid level {self.grid_level}"]
        weights = [f"weights {self.network}"] * bool(self.network)
        return f"{self.name} ({', '.join([*grid, self.auxbasis or 'exact integrals', *weights])})"
