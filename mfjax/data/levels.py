"""Levels of theory and their names."""

import re
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from mfjax.errors import MfjaxError
from mfjax.names import name_key

DEFAULT_GRID_LEVEL = 3
DEFAULT_AUXBASIS = "def2-universal-jkfit"
CORRELATED_METHODS = ("mp2", "ccsd", "ccsd(t)")
# A whole step is a dearer method. Within a step, a lower rank only keeps the basis from deciding.
_METHODS = {
    -1: r"xtb|gfn|(lc|scc)?dftb|pm[367]|[ar]m1|mndo|z?indo|om[23]|mmff|uff|gaff|ani_?[12]",
    1: r"hf|scf|hartree_?fock",
    1.1: r"dft|lda|svwn|(rev)?pbe|blyp|bp86|pw91|b97|tpss|(r2)?scan",
    1.2: r"(cam)?b3(lyp|pw91)|(rev)?pbe_?[0h]|[wω]b97|m0[56]|mn15|hse|tpssh|bhandh",
    2: r"mp2|cc2|adc_?2|b2(gp)?_?plyp|dsd",
    3: r"ccsd",
    4: r"ccsd(t(?!z|otal)|_t(?![a-z]))",
}
_METHOD_START = r"(?<![a-z])(e|energy)?(r|u|ro|ri|df|td|scs|sos|eom|dlpno|lno|pno)?"
_BASES = ("sto3g", "321g", r"631(?!1)|sv\(?p|dz", "6311|tz", "qz", "5z", "6z|cbs")


def is_dearer(name: str, other: str) -> bool:
    """Whether the names alone show `name` to be higher in its method or basis, and lower in neither."""
    (method, basis), (other_method, other_basis) = _ranks(name), _ranks(other)
    if method is None or other_method is None:
        if other_method == min(_METHODS) and basis is not None:
            return True
        # Where only one name shows a method, the other's might be anything.
        if method != other_method:
            return False
    step = (method or 0) - (other_method or 0)
    if basis is not None and other_basis is not None:
        return step >= 0 and basis >= other_basis and (step > 0.5 or basis > other_basis)
    # A basis that only one name shows might make up for one step, but not for two.
    return step > (0.5 if basis == other_basis else 1.5)


def _ranks(level: str) -> tuple[float | None, int | None]:
    """The highest method and basis that a name mentions."""
    words, key = re.sub(r"[\W_]+", "_", level.casefold()), name_key(level)
    methods = [rank for rank, form in _METHODS.items() if re.search(f"{_METHOD_START}({form})", words)]
    bases = [rank for rank, form in enumerate(_BASES) if re.search(form, key)]
    # Explicit correlation is worth about two cardinal numbers.
    gain = 2 if "f12" in key else 0
    return max(methods, default=None), max(bases) + gain if bases else None


@dataclass(frozen=True)
class Level:
    """Everything that decides a computed label. Build one with `Level.parse`.

    `grid_level` is PySCF's, and None for methods without a grid. `auxbasis` is the density-fitting
    basis, and None for exact integrals. `network` is a digest of the weights behind the method "network".
    `ecp` names the core potentials that `label` used. The basis decides them, so they tell no levels apart.
    """

    method: str
    basis: str
    grid_level: int | None
    auxbasis: str | None
    network: str | None = None
    ecp: str | None = field(default=None, compare=False)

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
        """`method/basis`, or the method alone if it brings its own basis."""
        return f"{self.method}/{self.basis}" if self.basis else self.method

    def matches(self, other: "Level") -> bool:
        """Whether both give the same labels, however their parts are spelled."""
        return name_key(str(replace(self, ecp=other.ecp))) == name_key(str(other))

    def stored(self) -> dict[str, Any]:
        """Its fields as a file holds them."""
        return {name: value for name, value in asdict(self).items() if value or name != "ecp"}

    def __str__(self) -> str:
        if not self.basis:
            return self.name
        grid = [] if self.grid_level is None else [f"grid level {self.grid_level}"]
        weights = [f"weights {self.network}"] if self.network else []
        ecp = [f"core potentials {self.ecp}"] if self.ecp else []
        return f"{self.name} ({', '.join([*grid, self.auxbasis or 'exact integrals', *ecp, *weights])})"
