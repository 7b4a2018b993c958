"""The units that labels may carry."""

import re
import unicodedata

from ase import units

from mfjax.errors import MfjaxError
from mfjax.names import name_key

# name: (dimension, size in ASE's units)
_UNITS = {
    "hartree": ("energy", units.Hartree),
    "eV": ("energy", units.eV),
    "meV": ("energy", 1e-3 * units.eV),
    "kcal/mol": ("energy", units.kcal / units.mol),
    "kJ/mol": ("energy", units.kJ / units.mol),
    "Ry": ("energy", units.Rydberg),
    "cm-1": ("energy", units.invcm),
    "debye": ("dipole", units.Debye),
    "e*bohr": ("dipole", units.Bohr),
}
_SPELLINGS = {name_key(name): name for name in _UNITS} | {
    "eh": "hartree",
    "ha": "hartree",
    "hartrees": "hartree",
    "rydberg": "Ry",
    "rydbergs": "Ry",
    "1/cm": "cm-1",
    "cm^1": "cm-1",
    "d": "debye",
    "electronvolt": "eV",
}
_ATOMIC = ("au", "a.u.", "a.u", "atomic", "atomicunit", "atomicunits")
_LENGTHS = (
    dict.fromkeys(
        ["ang", "angs", "angstrom", "angstroms", "ångström", "ångstrom", "a", "aa", "å", "ase"], 1.0
    )
    | dict.fromkeys(["bohr", "bohrs", "a0", *_ATOMIC], units.Bohr)
    | dict.fromkeys(["nm", "nanometer", "nanometre"], units.nm)
    | dict.fromkeys(["pm", "picometer", "picometre"], 0.01)
)
_FORCE = re.compile(
    rf"(hartrees?|eh|ha|au|m?ev|kcal|kj)(?:/?mole?1?)?/?({'|'.join(map(re.escape, _LENGTHS))})1?"
)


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
    if _plain(unit) not in _LENGTHS:
        raise MfjaxError(f"Its positions are in {unit!r}. Save them in Å, bohr, nm or pm.")
    return _LENGTHS[_plain(unit)]


def is_atomic(unit: str) -> bool:
    """Whether `unit` says only "atomic units", whatever it measures."""
    return _plain(unit) in _ATOMIC


def is_force(unit: str) -> bool:
    return bool(_FORCE.fullmatch(_plain(unit)))


def parse_force_unit(unit: str) -> tuple[str, float]:
    """The unit of energy in a unit of force, and the Å in its unit of length."""
    found = _FORCE.fullmatch("hartree/bohr" if is_atomic(unit) else _plain(unit))
    if not found:
        raise MfjaxError(
            f"{unit!r} is no known unit of force. Give --force-unit (in Python, force_unit=) as an energy "
            "per length, such as hartree/bohr, eV/Ang or kcal/mol/Ang."
        )
    energy = {"au": "hartree", "kcal": "kcal/mol", "kj": "kJ/mol"}.get(found[1], found[1])
    return unit_name(energy), _LENGTHS[found[2]]


def _plain(unit: str) -> str:
    """What `kcal/(mol Å)` shares with `kcal/molÅ`, and `eV Å⁻¹` with `eV Å^-1`."""
    return re.sub(r"[()*·^−]", "", name_key(unicodedata.normalize("NFKC", unit).replace(" per ", "/")))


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
