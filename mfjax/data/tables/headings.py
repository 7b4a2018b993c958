"""Units as the headings of a table state them: `energy (eV)`, `E [kcal mol⁻¹]`, `gap_eV`."""

import re
import unicodedata

from mfjax.data.units import is_atomic, is_energy, unit_name

_PER = r"(?:\s*/\s*|[_ ]per[_ ])"
_MOLAR = rf"(?:kcal|kj)(?:(?:{_PER}|[-_ ·.*]?)mole?(?:\^?-1)?)?"
_PLAIN = rf"{_MOLAR}|[mk]?ev|(?:milli|m)?hartrees?|rydbergs?|debyes?|cm\^?-1|1/cm|wavenumbers?|a\.u\.?"
# Outside brackets, these may be something else: Au is gold, and the D of B97-D is dispersion.
_SHORT = r"m?e_?h|m?ha|ry|au|[μu](?:eh|ha|ev)|nm|k?k|[mgt]hz|(?:cal|j)/mol|j|e\*bohr"
_TAIL = rf"(?:{_PER}(?:atom|bohr|å|ang\w*))?"
_UNIT = (
    rf"[(\[] *(?:in )?(?P<enclosed>(?:{_PLAIN}|{_SHORT}){_TAIL}) *[)\]]"
    r"|(?:(?<= )\(|\[)(?P<debye>(?-i:D))[)\]]"
    rf"|(?<![^\W_])(?:in[_ ])?(?P<bare>(?:{_PLAIN}|(?-i:m?Eh|m?Ha|Ry|au)){_TAIL})(?![^\W_])"
)


def split_unit(heading: str) -> tuple[str, str]:
    """A heading without its unit, and that unit, which is empty if it states none."""
    text = _plain(heading)
    found = re.search(_UNIT, text, re.I)
    if found is None:
        return heading, ""
    name = f"{text[: found.start()].rstrip(' _/,')} {text[found.end() :].lstrip(' _')}".strip()
    return name, found["enclosed"] or found["debye"] or found["bare"]


def split_units(text: str) -> tuple[str, list[str]]:
    """The same for text that may state several units."""
    name, unit = split_unit(text)
    if not unit:
        return text, []
    name, others = split_units(name)
    return name, [unit, *others]


def lone_unit(cell: str) -> str:
    """The unit that is all of a cell, with or without brackets, and else nothing."""
    name, unit = split_unit(f"[{cell.strip('#()[] ')}]")
    return "" if name else unit


def standard_unit(stated: str, property: str, wanted: str | None) -> str:
    """The usual spelling of a unit. What atomic units are shows in the unit `wanted`, or in the property."""
    key = _plain(stated).strip("()[] ").lower()
    if re.fullmatch(_MOLAR, key):
        return "kcal/mol" if key.startswith("kcal") else "kJ/mol"
    if not is_atomic(key):
        return unit_name(_plain(stated).strip("[] "))
    if unit_name(wanted or "") in ("debye", "e*bohr") or "dipole" in property.lower():
        return "e*bohr"
    return "hartree" if is_energy(unit_name(wanted or "")) or "energy" in property.lower() else stated


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-")
