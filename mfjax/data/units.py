"""The units that labels may carry."""

import re

from ase import units

from mfjax.data.names import name_key
from mfjax.errors import MfjaxError

# name: (dimension, size in ASE's units)
_UNITS = {
    "hartree": ("energy", units.Hartree),
    "eV": ("energy", units.eV),
    "meV": ("energy", 1e-3 * units.eV),
    "kcal/mol": ("energy", units.kcal / units.mol),
    "kJ/mol": ("energy", units.kJ / units.mol),
    "cm-1": ("energy", units.invcm),
    "debye": ("dipole", units.Debye),
    "e*bohr": ("dipole", units.Bohr),
}
_SPELLINGS = {name_key(name): name for name in _UNITS} | {
    "eh": "hartree",
    "ha": "hartree",
    "hartrees": "hartree",
    "1/cm": "cm-1",
    "cm^1": "cm-1",
    "d": "debye",
}


def unit_name(unit: str) -> str:
    """The standard spelling of a unit that can be converted. Any other unit is kept as written."""
    return _SPELLINGS.get(name_key(unit), unit.strip())


def parse_seconds(text: str) -> float:
    """A duration such as 5000, 90min, 12h or 3 days."""
    found = re.fullmatch(
        r"(\d+\.?\d*(?:e\+?\d+)?|\.\d+)\s*(s|sec|second|m|min|minute|h|hr|hour|d|day|)s?",
        text.strip().lower(),
    )
    if not found:
        raise MfjaxError(f"{text!r} is not a duration. Write it like 5000, 90min, 12h or 3d.")
    return float(found[1]) * {"m": 60, "h": 3600, "d": 86400}.get(found[2][:1], 1)


def length_factor(unit: str) -> float:
    """The Å in one of the unit that a file states for its positions."""
    lengths = dict.fromkeys(["ang", "angstrom", "a", "å"], 1.0) | {"bohr": units.Bohr, "nm": units.nm}
    if name_key(unit) not in lengths:
        raise MfjaxError(f"Its positions are in {unit!r}. Save them in Å.")
    return lengths[name_key(unit)]


def is_energy(unit: str | None) -> bool:
    return _UNITS.get(unit or "", ("",))[0] == "energy"


def unit_factor(source: str, target: str) -> float:
    """The number that turns a value in `source` into one in `target`."""
    source, target = unit_name(source), unit_name(target)
    if source == target:
        return 1.0
    if source not in _UNITS or target not in _UNITS or _UNITS[source][0] != _UNITS[target][0]:
        raise MfjaxError(f"Cannot convert {source} to {target}. The known units are {', '.join(_UNITS)}.")
    return _UNITS[source][1] / _UNITS[target][1]
