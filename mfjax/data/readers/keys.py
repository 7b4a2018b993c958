"""The keys of all the frames in a source, and the units that it states."""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from jaxtyping import Float

from mfjax.data.tables.headings import split_unit, standard_unit
from mfjax.data.units import is_atomic, is_energy, length_factor, unit_factor, unit_name
from mfjax.errors import MfjaxError
from mfjax.names import name_key

ENERGY_NAMES = ("energy", "energies", "e")
ENERGY_WORD = re.compile(r"energy|energies|(?<![^_])e(?![^_])")
_BOHR_OR_ANGSTROM = ("bohr", "bohrs", "ang", "angstrom", "angstroms", "å")
_LENGTH_NAMES = ("positions", "position", "pos", "coordinates", "coords", "r", "length", "distance")


class Keys:
    """Text by key and frame. `units` holds what the source says of all frames at once, by `name_key`."""

    def __init__(self) -> None:
        self._texts: dict[str, tuple[list[int], list[str]]] = {}
        self.units: dict[str, str] = {}
        self._count = 0

    def add(self, keys: Mapping[str, str]) -> None:
        """Take the next frame's keys."""
        for key, text in keys.items():
            rows, texts = self._texts.setdefault(key, ([], []))
            rows.append(self._count)
            texts.append(text)
        self._count += 1

    @property
    def names(self) -> list[str]:
        return list(self._texts)

    @property
    def complete(self) -> dict[str, list[str]]:
        """The text of each key that every frame has."""
        return {key: texts for key, (_, texts) in self._texts.items() if len(texts) == self._count}

    def has(self, *names: str) -> bool:
        return any(name_key(key) in names for key in self._texts)

    def cells(self, name: str) -> tuple[str, list[str]]:
        """The source's spelling of a key, and its text in every frame. Nothing if no frame has it."""
        spellings = [key for key in self._texts if name_key(key) == name_key(name)]
        if not spellings:
            return name, []
        rows = [row for key in spellings for row in self._texts[key][0]] if len(spellings) > 1 else []
        if len(set(rows)) < len(rows):
            if name not in spellings:
                raise MfjaxError(f"{name!r} could mean {' or '.join(spellings)}. Spell it as the data does.")
            spellings = [name]
        cells = [""] * self._count
        for key in spellings:
            for row, text in zip(*self._texts[key], strict=True):
                cells[row] = text
        return spellings[0], cells

    def stated(self, *names: str, fits: Callable[[str], bool] | None = None) -> list[str]:
        """Each frame's unit for the first of `names` that has one, as in `energy_unit=eV`, or else "".

        A plain key `unit` or `units` serves too, where one of its words `fits`.
        """
        found = [""] * self._count

        def fill(texts: Sequence[str]) -> None:
            if texts:
                found[:] = (old or new for old, new in zip(found, texts, strict=True))

        for name in names:
            fill(self.cells(f"{name}_unit")[1])
            fill(self.cells(f"{name}_units")[1])
            if name_key(name) in self.units:
                fill([self.units[name_key(name)]] * self._count)
        for key in ("unit", "units") if fits and not all(found) else ():
            texts = self.cells(key)[1] or ([self.units[key]] * self._count if key in self.units else [])
            words = {text: fitting_word(key, text, fits) for text in set(texts)}
            fill([words[text] for text in texts])
        return found

    def lengths(self) -> Float[np.ndarray, " frames"]:
        """The Å in each frame's unit of length."""
        # Beside a key `distance`, `distance_unit` speaks of that key and not of the positions.
        names = [name for name in _LENGTH_NAMES if not self.has(name)]
        units = self.stated(*names, fits=lambda word: name_key(word) in _BOHR_OR_ANGSTROM)
        factors = {unit: length_factor(unit or "Ang") for unit in set(units)}
        return np.array([factors[unit] for unit in units])

    def label_units(self, level: str, property: str, wanted: str | None = None) -> list[str]:
        """Each frame's unit for the key `level`: its own, or for an energy the source's unit of energy.

        That may not hold for a key that is not called an energy, so it never overrules the unit `wanted`.
        """

        def standard(units: Sequence[str]) -> list[str]:
            spelled = {unit: standard_unit(unit, f"{level} {property}", wanted) for unit in set(units)}
            return [spelled[unit] for unit in units]

        own = standard(self.stated(level))
        if self.has(name_key(level)) and (in_name := standard([split_unit(level)[1]])[0]):
            if others := set(own) - {"", in_name}:
                raise MfjaxError(
                    f"{level} is said to be in {in_name} and in {min(others)}. Remove the wrong one."
                )
            return [in_name] * self._count
        is_called_energy = bool(ENERGY_WORD.search(level.lower()))
        may_be_energy = name_key(property) == "energy" and (
            is_called_energy or not wanted or is_energy(unit_name(wanted))
        )
        if all(own) or not (may_be_energy or name_key(level) in ENERGY_NAMES):
            return own
        units = standard(self.stated(level, *ENERGY_NAMES, fits=names_an_energy))
        borrowed = {unit for unit, its in zip(units, own, strict=True) if unit and not its}
        if wanted and not is_called_energy and (others := borrowed - {unit_name(wanted)}):
            raise MfjaxError(
                f"Its energies are in {min(others)}, which may or may not hold for {level}. If it does, give "
                f"--unit {min(others)}, or add the key {level}_unit={min(others)} to convert it. If {level} "
                f"is in {wanted}, add --property {level} (in Python, unit= and property=)."
            )
        return units


def names_an_energy(word: str) -> bool:
    return is_energy(unit_name(word))


def common_unit(units: Sequence[str], what: str) -> tuple[str | None, Float[np.ndarray, " frames"]]:
    """The first unit that the frames state, and the factors that bring each frame's values into it."""
    stated = [unit for unit in dict.fromkeys(units) if unit]
    factors = {unit: unit_factor(unit, stated[0]) for unit in stated}
    if "" in units and len(set(factors.values())) > 1:
        raise MfjaxError(
            f"The frames give {what} in {' and in '.join(stated)}, and row {units.index('')} in no unit. "
            "State it there too."
        )
    return unit_name(stated[0]) if stated else None, np.array([factors.get(unit, 1.0) for unit in units])


def fitting_word(key: str, text: str, fits: Callable[[str], bool] | None) -> str:
    """The one word that `fits` in the `text` of a plain key `unit` or `units`, if there is one."""
    words = {word for word in re.split(r"""[\s,;:="'{}]+""", text) if word and fits and fits(word)}
    if is_atomic(text) or len(words) > 1:
        raise MfjaxError(
            f"{key}={text} does not say which unit holds for what. Replace it with length_unit=, "
            "energy_unit= and force_unit=."
        )
    return "".join(words)
