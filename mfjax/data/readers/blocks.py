"""What every reader of structures gives: frames, with whatever the source says about each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mfjax.data.dataset import Dataset
from mfjax.data.labels import Labels
from mfjax.data.limits import check_size
from mfjax.data.readers.forces import FORCE_NAMES, Forces, Stated, force_column, per_angstrom, stem_of
from mfjax.data.readers.keys import ENERGY_NAMES, Keys, common_unit
from mfjax.data.readers.periodicity import Cell, check_isolated
from mfjax.data.tables.parsing import parse_numbers
from mfjax.data.tables.spellings import Names
from mfjax.data.units import is_energy, is_force, unit_factor, unit_name
from mfjax.errors import MfjaxError, MissingLevelError
from mfjax.names import name_key


class Header(NamedTuple):
    """A frame's key=value pairs as text, any periodic cell, its comment line, and its file's name."""

    keys: dict[str, str]
    cell: Cell | None = None
    comment: str = ""
    file: str = ""


@dataclass(frozen=True)
class Block:
    """Frames with their atoms end to end. Numbers are as the source has them.

    `units` are those that it states for every frame, by key, by array, or for `length`.
    """

    headers: Sequence[Header]
    counts: Sequence[int]
    numbers: np.ndarray
    positions: np.ndarray
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)


class ParsedFrames:
    """The `data` of `blocks`, in Å, with the keys `id`, `charge` and `multiplicity` honoured."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self._keys = Keys()
        self._arrays: dict[str, list[tuple[int, np.ndarray]]] = {}
        self._comments, self._files, cells = [], [], []
        counts, numbers, positions, width, n_atoms = [], [], [], 0, 0
        for block in blocks:
            for header in block.headers:
                self._keys.add(header.keys)
                self._comments.append(header.comment)
                self._files.append(header.file)
                cells.append(header.cell)
            for name, array in block.arrays.items():
                self._arrays.setdefault(name, []).append((n_atoms, array))
            counts += block.counts
            numbers.append(block.numbers)
            positions.append(block.positions)
            width, n_atoms = max([width, *block.counts]), n_atoms + len(block.numbers)
            self._keys.units |= {name_key(name): unit for name, unit in block.units.items()}
            check_size(len(counts), width)
        if not counts:
            raise MfjaxError("There are no frames.")
        self._real = np.arange(width)[None] < np.array(counts)[:, None]
        padded = self._padded(np.concatenate(numbers)), self._padded(np.concatenate(positions))
        del numbers, positions
        self._lengths = self._keys.lengths()
        if (self._lengths != 1).any():
            padded = padded[0], padded[1] * self._lengths[:, None, None]
            cells = [cell and cell.scaled(x) for cell, x in zip(cells, self._lengths.tolist(), strict=True)]
        given = self._keys.cells("id")[1] or [""] * len(counts)
        ids = [
            name or file or str(row) for row, (name, file) in enumerate(zip(given, self._files, strict=True))
        ]
        self._is_named = any(given) or any(self._files)
        charges, spins = self._states(ids, padded[0])
        self.data = Dataset.from_frames(*padded, ids=ids, charges=charges, spins=spins)
        check_isolated(self.data, cells)

    @property
    def names(self) -> list[Names]:
        """Whatever might name the frames: their ids if they have some, other keys, files, or comments."""
        folders = [file.rpartition("/")[0] for file in self._files]
        ids = [Names(self.data.ids)] if self._is_named else []
        keys = [Names(texts, key) for key, texts in self._keys.complete.items() if name_key(key) != "id"]
        return [*ids, *keys, *map(Names, filter(any, (self._files, folders, self._comments)))]

    def has_keys(self, names: Sequence[str]) -> bool:
        return all(self._keys.has(name_key(name)) for name in names)

    def labels(self, levels: Sequence[str], property: str, wanted: str | None) -> Labels:
        """The keys `levels`, with gaps in frames that lack one, in any unit that the source states.

        `wanted` is the unit that the user states, which holds where the source states none.
        """
        found, columns, units = [], [], []
        for level in levels:
            name, texts = self._keys.cells(level)
            if not texts:
                raise MissingLevelError(
                    f"No frame has the key {level!r}. Choose from the file's keys "
                    f"({', '.join(self._keys.names[:40]) or 'none'}), or give a table of labels."
                )
            values = parse_numbers(texts, lambda row, name=name: f"frame {self.data.ids[row]}, key {name}")
            unit, factors = common_unit(self._keys.label_units(name, property, wanted), name)
            found.append(name)
            columns.append(values * factors)
            units.append(unit)
        if wanted and any(units):
            units = [unit or unit_name(wanted) for unit in units]
        if len(set(units)) > 1:
            if not all(map(is_energy, units)):
                raise MfjaxError(
                    f"{' and '.join(found)} are in different units "
                    f"({', '.join(unit or 'not stated' for unit in units)}). Choose levels of one property, "
                    "and give a unit that is not stated with --unit or a key LEVEL_unit."
                )
            columns = [x * unit_factor(unit, units[-1]) for x, unit in zip(columns, units, strict=True)]
        return Labels.from_array(np.transpose(columns), found, unit=units[-1])

    @property
    def force_columns(self) -> list[str]:
        return [name for name in self._arrays if force_column(name)]

    def columns_of(self, levels: Sequence[str], property: str, *, asked: bool) -> list[list[str]]:
        """The columns that hold each level's forces, the surest last.

        A lone level's may be plain `forces`. Unless the user has `asked` for them, that holds only where
        they cannot be those of another key.
        """
        is_only_energy = name_key(property) == "energy" and not self._keys.has(*ENERGY_NAMES)
        plain = [""] if len(levels) == 1 and (asked or is_only_energy) else []
        columns = [(name, column) for name in self._arrays if (column := force_column(name))]
        columns.sort(key=lambda pair: (bool(pair[1].stem), not pair[1].is_gradient))
        return [
            [name for name, column in columns if column.stem in (stem_of(level), *plain)] for level in levels
        ]

    def forces(self, levels: Sequence[str], columns: Sequence[Sequence[str]], stated: Stated) -> Forces:
        """Each level's forces from its `columns`, NaN in frames that lack them."""
        values = np.full((len(self.data), len(levels), *self.data.positions.shape[1:]), np.nan)
        units = []
        for index, (level, names) in enumerate(zip(levels, columns, strict=True)):
            own = np.full(len(self.data), "", object)
            for name in names:
                column, found = force_column(name), self._array([name], np.nan, (3,))
                assert column is not None
                known = ~np.isnan(found[:, 0, 0])
                values[known, index] = (
                    -found[known] if stated.gradients or column.is_gradient else found[known]
                )
                own[known] = (
                    stated.unit or np.array(self._keys.stated(name, *FORCE_NAMES, fits=is_force))[known]
                )
            energies = self._keys.label_units(level, "energy") if names else own.tolist()
            unit, factors = per_angstrom(own.tolist(), energies, self._lengths, f"the forces of {level}")
            values[:, index] *= factors[:, None, None]
            units.append(unit)
        return Forces(values, units)

    def _padded(self, flat: np.ndarray) -> np.ndarray:
        padded = np.zeros(self._real.shape + flat.shape[1:], flat.dtype)
        padded[self._real] = flat
        return padded

    def _array(self, names: Sequence[str], gap: float, shape: tuple[int, ...]) -> np.ndarray:
        flat = np.full((self._real.sum(), *shape), gap)
        for start, array in (part for name in names for part in self._arrays[name]):
            flat[start : start + len(array)] = array.reshape(len(array), *shape)
        return self._padded(flat)

    def _states(self, ids: Sequence[str], numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's charge and unpaired electrons."""

        def whole(*names: str) -> np.ndarray:
            values = np.full(len(ids), np.nan)
            for name, texts in map(self._keys.cells, names):
                if texts:
                    found = parse_numbers(texts, lambda row, name=name: f"frame {ids[row]}, key {name}")
                    if (odd := np.abs(found - np.round(found)) > 1e-3).any():
                        row = int(odd.argmax())
                        raise MfjaxError(
                            f"Frame {ids[row]}: {name}={texts[row]} is not a whole number. Mend it."
                        )
                    values = np.where(np.isnan(values), np.round(found), values)
            return values

        def total(name: str) -> np.ndarray:
            names = [key for key in self._arrays if name_key(key) == name_key(name)]
            return np.round(self._array(names, 0.0, ()).sum(axis=1)) if names else np.zeros(len(ids))

        charges = whole("charge", "total_charge", "net_charge")
        charges = np.where(np.isnan(charges), total("initial_charges"), charges)
        parity, unpaired = (
            (numbers.sum(axis=1) - charges) % 2,
            whole("multiplicity", "spin_multiplicity", "mult") - 1,
        )
        if (wrong := (unpaired < 0) | (unpaired % 2 == 1 - parity)).any():
            row = wrong.argmax()
            raise MfjaxError(
                f"Frame {ids[row]}: its electrons, at charge {charges[row]:.0f}, cannot have multiplicity "
                f"{unpaired[row] + 1:.0f}. Mend or remove that frame."
            )
        # Programs disagree on whether spin= is 2S or 2S + 1. The electron count allows only one of them.
        spins = whole("spin", "total_spin")
        spins = np.where(np.isnan(spins), np.abs(total("initial_magmoms")), spins)
        spins = np.where(spins % 2 == parity, np.abs(spins), np.abs(spins - 1))
        return charges, np.where(np.isnan(unpaired), spins, unpaired)


def with_forces(
    frames: ParsedFrames, labels: Labels, property: str, unit: str | None, wanted: bool | None, stated: Stated
) -> tuple[Labels, list[str]]:
    """The labels in `unit` with the forces if they are `wanted`, and notes on those that stay unread.

    None wants them only where they surely belong to a label and can be put in its unit.
    """
    columns = frames.columns_of(labels.levels, property, asked=bool(wanted))
    others = ", ".join(name for name in frames.force_columns if not any(name in own for own in columns))
    remedy = f"--forces reads the columns LEVEL_forces, such as {labels.levels[-1]}_forces."
    unowned = f"The forces under {others!r} are not read, since they are named after none of the levels."
    if wanted and not any(columns):
        raise MfjaxError(f"{unowned if others else 'No frame has forces.'} {remedy}")
    notes = [f"{unowned} {remedy}"] if others and name_key(property) == "energy" else []
    if not any(columns):
        return labels.to(unit), notes
    if wanted is False:
        return labels.to(unit), ["The forces in the file are not read. Add --forces to learn from them too."]
    forces = frames.forces(labels.levels, columns, stated)
    if wanted is None:
        if any(forces.units) and not (labels.unit or unit):
            return labels, ["The forces are not read. They have a unit, so give the labels' with --unit."]
        forces.values[~labels.mask] = np.nan
    elif np.isnan(forces.values).all():
        raise MfjaxError("No frame has forces: their columns hold no numbers. Ask for none.")
    return forces.onto(labels, unit), notes
