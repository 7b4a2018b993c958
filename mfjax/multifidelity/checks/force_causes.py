"""The conventions of sign and unit that would explain a factor between forces and their labels."""

from itertools import product
from typing import NamedTuple

import numpy as np

from mfjax.data.units import is_energy, length_factor, unit_factor

_ENERGIES, _LENGTHS = ("hartree", "eV", "kcal/mol", "kJ/mol", "meV"), ("angstrom", "bohr", "nm")
_USUAL = ("hartree/bohr", "hartree/angstrom", "eV/angstrom", "kcal/mol/angstrom", "kJ/mol/nm")


class _Cause(NamedTuple):
    """Labels in `unit`, whose forces are in `energy` per `length`, and are gradients if `sign` is -1."""

    sign: int
    unit: str
    energy: str
    length: str

    @property
    def factor(self) -> float:
        return self.sign * unit_factor(self.unit, self.energy) * length_factor(self.length)

    @property
    def oddities(self) -> int:
        return int(self.energy != self.unit) + int(f"{self.energy}/{self.length}" not in _USUAL)

    def advice(self, unit_is_stated: bool) -> str:
        force_unit, words, options, condition = f"{self.energy}/{self.length}", [], {}, ""
        if self.sign < 0:
            words, options = ["gradients"], {"--gradients": "gradients=True"}
        if abs(self.factor) != 1:
            words.append(f"per {self.length}" if self.energy == self.unit else f"in {force_unit}")
            if not unit_is_stated:
                condition = f"for labels in {self.unit}, "
                options[f"--unit {self.unit}"] = f'unit="{self.unit}"'
            options[f"--force-unit {force_unit}"] = f'force_unit="{force_unit}"'
        return (
            f"they are {' '.join(words)}, a factor of {self.factor:.3g}: {condition}"
            f"pass {' '.join(options)} (to mfjax.read, {', '.join(options.values())})."
        )


def explain_factor(factor: float, tolerance: float, unit: str | None) -> str:
    """The two likeliest causes within a relative `tolerance` of `factor`, and the options that state them."""
    units = _ENERGIES if unit is None else [unit]
    energies = _ENERGIES if unit is None or is_energy(unit) else []
    causes = (_Cause(int(np.sign(factor)), *names) for names in product(units, energies, _LENGTHS))
    misfits = {cause: round(abs(np.log(cause.factor / factor)), 6) for cause in causes if cause.factor != 1}
    advice: dict[str, str] = {}
    for cause in sorted(misfits, key=lambda cause: (cause.oddities, misfits[cause])):
        if misfits[cause] < tolerance:
            advice.setdefault(f"{cause.factor:.3g}", cause.advice(unit is not None))
    if not advice:
        return "Check their sign and unit, and that both come from one calculation."
    return f"Probably {' Or '.join(list(advice.values())[:2])} If you gave such an option, check it."
