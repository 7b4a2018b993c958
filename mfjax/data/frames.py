"""What every reader of structures gives: frames, with whatever the source says about each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.geometry import complete_cell
from ase.neighborlist import neighbor_list
from jaxtyping import Float

from mfjax.data.dataset import Dataset
from mfjax.data.labels import Labels
from mfjax.data.limits import check_size
from mfjax.data.names import name_key
from mfjax.data.numbers import parse_numbers
from mfjax.errors import MfjaxError, MissingLevelError

# A cell is a mere box when the molecule stays this many Å from its periodic images.
_VACUUM = 4.0
Cell = tuple[tuple[float, ...], tuple[bool, ...]]  # nine lengths in Å, and which axes are periodic


class Header(NamedTuple):
    """A frame's key=value pairs as text, any periodic cell, its comment line, and its file's name."""

    keys: dict[str, str]
    cell: Cell | None = None
    comment: str = ""
    file: str = ""


@dataclass(frozen=True)
class Block:
    """Frames with their atoms end to end. `units` are those that the source states, by key."""

    headers: Sequence[Header]
    counts: Sequence[int]
    numbers: np.ndarray
    positions: np.ndarray
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)


class Frames:
    """The `data` of `blocks`, with the keys `id`, `charge` and `multiplicity` honoured."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self._keys: dict[str, tuple[list[int], list[str]]] = {}
        self._arrays: dict[str, list[tuple[int, np.ndarray]]] = {}
        self._units, self._comments, self._files, cells = {}, [], [], []
        counts, numbers, positions, width, n_atoms = [], [], [], 0, 0
        for block in blocks:
            for row, header in enumerate(block.headers, start=len(counts)):
                for key, text in header.keys.items():
                    rows, texts = self._keys.setdefault(key, ([], []))
                    rows.append(row)
                    texts.append(text)
                self._comments.append(header.comment)
                self._files.append(header.file)
                cells.append(header.cell)
            for name, array in block.arrays.items():
                self._arrays.setdefault(name, []).append((n_atoms, array))
            counts += block.counts
            numbers.append(block.numbers)
            positions.append(block.positions)
            width, n_atoms = max([width, *block.counts]), n_atoms + len(block.numbers)
            self._units |= block.units
            check_size(len(counts), width)
        if not counts:
            raise MfjaxError("There are no frames.")
        self._real = np.arange(width)[None] < np.array(counts)[:, None]
        padded = self._padded(np.concatenate(numbers)), self._padded(np.concatenate(positions))
        del numbers, positions
        given = self._cells("id")[1] or [""] * len(counts)
        ids = [
            name or file or str(row) for row, (name, file) in enumerate(zip(given, self._files, strict=True))
        ]
        self._is_named = any(given) or any(self._files)
        charges, spins = self._states(ids, padded[0])
        self.data = Dataset.from_frames(*padded, ids=ids, charges=charges, spins=spins)
        _check_isolated(self.data, cells)

    @property
    def names(self) -> list[Sequence[str]]:
        """Whatever might name the frames: their ids if they have some, other keys, files, or comments."""
        keys = [texts for _, texts in self._keys.values() if len(texts) == len(self.data)]
        folders = [file.rpartition("/")[0] for file in self._files]
        return [
            *[self.data.ids] * self._is_named,
            *keys,
            *filter(any, (self._files, folders, self._comments)),
        ]

    def labels(self, levels: Sequence[str], unit: str | None, forces: np.ndarray | None) -> Labels:
        """The keys `levels`, with gaps in frames that lack one, and converted if the source states a unit."""
        found, columns = [], []
        for level in levels:
            name, texts = self._cells(level)
            if not texts:
                raise MissingLevelError(
                    f"No frame has the key {level!r}. Choose from the file's keys "
                    f"({', '.join(list(self._keys)[:40]) or 'none'}), or give a table of labels."
                )
            found.append(name)
            columns.append(
                parse_numbers(texts, lambda row, name=name: f"frame {self.data.ids[row]}, key {name}")
            )
        stated = {self._units.get(name) for name in found}
        if len(stated) > 1:
            raise MfjaxError(f"{' and '.join(found)} are in different units. Choose levels of one property.")
        labels = Labels.from_array(np.transpose(columns), found, unit=stated.pop(), forces=forces)
        return labels.to(unit)

    def forces(self, levels: Sequence[str]) -> Float[np.ndarray, "frames levels atoms 3"]:
        """Each level's forces, NaN in frames that lack them. Only a lone level's may be called `forces`."""
        forces = np.full((len(self.data), len(levels), *self.data.positions.shape[1:]), np.nan)
        for column, level in enumerate(levels):
            stem = name_key(level).replace("energy", "")
            for name in [f"{stem}forces", f"forces{stem}", *["forces"] * (len(levels) == 1)][::-1]:
                if (found := self._array(name, np.nan, (3,))) is not None:
                    known = ~np.isnan(found[:, 0, 0])
                    forces[known, column] = found[known]
        if np.isnan(forces).all():
            raise MfjaxError(
                f"No frame has forces. Name their columns LEVEL_forces, as in {levels[-1]}_forces."
            )
        return forces

    def _padded(self, flat: np.ndarray) -> np.ndarray:
        padded = np.zeros(self._real.shape + flat.shape[1:], flat.dtype)
        padded[self._real] = flat
        return padded

    def _array(self, name: str, gap: float, shape: tuple[int, ...]) -> np.ndarray | None:
        parts = [
            part for key, parts in self._arrays.items() if name_key(key) == name_key(name) for part in parts
        ]
        if not parts:
            return None
        flat = np.full((self._real.sum(), *shape), gap)
        for start, array in parts:
            flat[start : start + len(array)] = array.reshape(len(array), *shape)
        return self._padded(flat)

    def _cells(self, name: str) -> tuple[str, list[str]]:
        """The source's spelling of a key, and its text in every frame. Nothing if no frame has it."""
        spellings = [key for key in self._keys if name_key(key) == name_key(name)]
        rows = [row for key in spellings for row in self._keys[key][0]] if len(spellings) > 1 else []
        if len(set(rows)) < len(rows):
            if name not in spellings:
                raise MfjaxError(f"{name!r} could mean {' or '.join(spellings)}. Spell it as the data does.")
            spellings = [name]
        cells = [""] * len(self._real) * bool(spellings)
        for key in spellings:
            for row, text in zip(*self._keys[key], strict=True):
                cells[row] = text
        return (spellings or [name])[0], cells

    def _states(self, ids: Sequence[str], numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's charge and unpaired electrons."""

        def whole(*names: str) -> np.ndarray:
            values = np.full(len(ids), np.nan)
            for name, texts in map(self._cells, names):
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
            by_atom = self._array(name, 0.0, ())
            return np.zeros(len(ids)) if by_atom is None else np.round(by_atom.sum(axis=1))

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


def _check_isolated(data: Dataset, cells: Sequence[Cell | None]) -> None:
    heights: dict[Cell | None, float] = {None: np.inf}
    for cell in set(cells) - {None}:
        assert cell is not None
        box = np.reshape(cell[0], (3, 3))
        across = 1 / np.linalg.norm(np.linalg.pinv(complete_cell(box)), axis=0)
        heights[cell] = across[np.array(cell[1]) & box.any(axis=1)].min(initial=np.inf)
    if len(heights) == 1:
        return
    inside = np.where(data.numbers[:, :, None] > 0, data.positions, data.positions[:, :1])
    extents = np.linalg.norm(np.ptp(inside, axis=1), axis=1)
    for row in np.flatnonzero(extents + _VACUUM >= np.array([heights[cell] for cell in cells])).tolist():
        lengths, periodic = cells[row] or ((), ())
        atoms = Atoms(*data.frame(row), cell=np.reshape(lengths, (3, 3)), pbc=periodic)
        if heights[cells[row]] < _VACUUM or np.any(neighbor_list("S", atoms, _VACUUM)):
            raise MfjaxError(
                f"Frame {data.ids[row]} touches its periodic images, and mfjax is for molecules. "
                'If it is one, set pbc="F F F".'
            )
