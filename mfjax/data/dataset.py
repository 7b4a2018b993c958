"""The dataset that both halves share, and the padded batch that enters `jit`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import ArrayLike

from mfjax.data.labels import SPIN_SQUARED, Labels, Matrices
from mfjax.data.levels import Level
from mfjax.data.limits import check_size
from mfjax.errors import MfjaxError, MissingLevelError
from mfjax.names import choose, find_name

RowIndex = int | np.integer | slice | Sequence[int] | np.ndarray | Array
TABLE_COLUMNS = ("id", "property", "level", "value", "unit")


class Batch(eqx.Module):
    """Frames padded with zeros to one shape. Nothing static depends on which frames they are.

    `labels` and `masks` are keyed by property, `hamiltonians` by level. Gaps hold zeros.
    """

    numbers: Int[np.ndarray | Array, "frames atoms"]
    positions: Float[np.ndarray | Array, "frames atoms 3"]
    n_occupied: Int[np.ndarray | Array, " frames"]
    labels: dict[str, Float[np.ndarray | Array, "frames _levels"]] = eqx.field(default_factory=dict)
    masks: dict[str, Bool[np.ndarray | Array, "frames _levels"]] = eqx.field(default_factory=dict)
    hamiltonians: dict[str, Float[np.ndarray | Array, "frames _orbitals _orbitals"]] = eqx.field(
        default_factory=dict
    )


class Dataset(eqx.Module):
    """Molecular frames and their labels, held on the host in NumPy.

    Atoms come first in each row of `numbers`, and zeros pad it. Positions are in Å. `spins` counts unpaired
    electrons. `labels` is keyed by property and `hamiltonians` by level name. `theory` describes the levels
    whose settings are known, which those read from a user's table are not.
    """

    ids: tuple[str, ...] = eqx.field(static=True)
    numbers: Int[np.ndarray, "frames atoms"]
    positions: Float[np.ndarray, "frames atoms 3"]
    charges: Int[np.ndarray, " frames"]
    spins: Int[np.ndarray, " frames"]
    labels: dict[str, Labels]
    hamiltonians: dict[str, Matrices]
    theory: tuple[Level, ...] = eqx.field(static=True)

    @classmethod
    def from_frames(
        cls,
        numbers: Sequence[ArrayLike] | np.ndarray,
        positions: Sequence[ArrayLike] | np.ndarray,
        *,
        ids: Sequence[str] | None = None,
        charges: ArrayLike = 0,
        spins: ArrayLike | None = None,
    ) -> "Dataset":
        """Unlabelled frames from atomic numbers and positions in Å, one entry per frame.

        A single row of numbers serves every frame. Ids default to the row numbers, and spins to the lowest
        that the electron count allows.
        """
        count = len(positions)
        if count == 0:
            raise MfjaxError("There are no frames.")
        if np.asarray(numbers[0]).dtype.kind not in "iuf":
            raise MfjaxError("Give the atoms as atomic numbers, such as [8, 1, 1], not as symbols.")
        if np.ndim(numbers[0]) == 0:
            numbers = [np.asarray(numbers)] * count
        names = tuple(map(str, range(count) if ids is None else ids))
        if not len(numbers) == len(names) == count:
            raise MfjaxError(f"There are {count} geometries, {len(numbers)} atom lists and {len(names)} ids.")
        if len(set(names)) < count:
            raise MfjaxError(
                f"The id {Counter(names).most_common(1)[0][0]!r} is repeated. Give each frame its own."
            )
        width = max(map(np.size, numbers))
        check_size(count, width)
        all_numbers, all_positions = np.zeros((count, width), np.int64), np.zeros((count, width, 3))
        for row, (z, r) in enumerate(zip(numbers, positions, strict=True)):
            size = np.size(z)
            if np.shape(r) != (size, 3):
                raise MfjaxError(f"Frame {names[row]} has {size} atoms but positions of shape {np.shape(r)}.")
            all_numbers[row, :size], all_positions[row, :size] = z, r
        _check_atoms(names, all_numbers, all_positions)
        all_charges = np.broadcast_to(charges, count).astype(np.int64)
        parity = (all_numbers.sum(axis=1) - all_charges) % 2
        all_spins = parity if spins is None else np.broadcast_to(spins, count).astype(np.int64)
        return cls(names, all_numbers, all_positions, all_charges, all_spins, {}, {}, ())

    def with_labels(self, name: str, labels: Labels, theory: Sequence[Level] = ()) -> "Dataset":
        """A copy that holds `labels` as the property `name`."""
        self._check_length(len(labels.values))
        if labels.forces is not None and labels.forces.shape[2] != self.numbers.shape[1]:
            raise MfjaxError(f"The forces must be padded with zeros to {self.numbers.shape[1]} atoms.")
        return replace(self, labels={**self.labels, name: labels}, theory=self._with_theory(theory))

    def without_labels(self) -> "Dataset":
        """A copy without the scalar properties."""
        return replace(self, labels={})

    def bare(self) -> "Dataset":
        """A copy with neither properties nor Fock matrices."""
        return replace(self, labels={}, hamiltonians={})

    def with_hamiltonians(self, level: Level, matrices: Matrices) -> "Dataset":
        """A copy that holds `matrices` as the Fock matrices at `level`."""
        self._check_length(len(matrices))
        theory = self._with_theory([level])
        return replace(self, hamiltonians={**self.hamiltonians, level.name: matrices}, theory=theory)

    def level(self, name: str) -> Level | None:
        """The settings behind the level called `name`, if they are known."""
        index = find_name(name, [level.name for level in self.theory])
        return None if index is None else self.theory[index]

    def learnable(self) -> list[str]:
        """The names of the properties, without the ⟨S²⟩ that `label` stores as a check."""
        return [name for name in self.labels if name != SPIN_SQUARED]

    def property_name(self, name: str | None = None) -> str:
        """The stored property that `name` means. None means the only one, or else `energy`."""
        names = list(self.labels)
        if not names:
            raise MissingLevelError(
                "The data holds no labels. Name their keys or columns with --levels, or to mfjax.read."
            )
        return names[0] if name is None and len(names) == 1 else choose("property", name or "energy", names)

    @property
    def n_atoms(self) -> Int[np.ndarray, " frames"]:
        """Each frame's atoms, without padding."""
        return (self.numbers > 0).sum(axis=1)

    def frame(self, row: int | np.integer) -> tuple[Int[np.ndarray, " atoms"], Float[np.ndarray, "atoms 3"]]:
        """The atomic numbers and positions of one frame, without padding."""
        real = self.numbers[row] > 0
        return self.numbers[row][real], self.positions[row][real]

    def kinds(self) -> tuple[Int[np.ndarray, " kinds"], Int[np.ndarray, " frames"]]:
        """Group the frames by formula, charge and spin: each kind's first row, and each frame's kind."""
        keys = np.column_stack([np.sort(self.numbers, axis=1), self.charges, self.spins])
        _, firsts, kind_of = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        return firsts, kind_of.ravel()

    def batch(self, rows: RowIndex, *, n_atoms: int | None = None, n_orbitals: int | None = None) -> Batch:
        """The chosen frames, padded to the dataset's largest molecule unless other sizes are given."""
        part = self[rows]
        width = self.numbers.shape[1] if n_atoms is None else n_atoms
        if part.n_atoms.max(initial=0) > width:
            raise MfjaxError(f"A frame has {part.n_atoms.max()} atoms, which does not fit n_atoms={width}.")
        hamiltonians = {}
        for name, matrices in part.hamiltonians.items():
            size = int(self.hamiltonians[name].sizes.max()) if n_orbitals is None else n_orbitals
            if matrices.sizes.max(initial=0) > size:
                raise MfjaxError(f"A frame has {matrices.sizes.max()} orbitals, more than n_orbitals={size}.")
            hamiltonians[name] = np.zeros((len(part), size, size))
            for row, n in enumerate(matrices.sizes):
                hamiltonians[name][row, :n, :n] = matrices[row]
        extra = max(width - self.numbers.shape[1], 0)
        return Batch(
            np.pad(part.numbers[:, :width], [(0, 0), (0, extra)]),
            np.pad(part.positions[:, :width], [(0, 0), (0, extra), (0, 0)]),
            (part.numbers.sum(axis=1) - part.charges + part.spins) // 2,
            {name: np.where(labels.mask, labels.values, 0.0) for name, labels in part.labels.items()},
            {name: labels.mask for name, labels in part.labels.items()},
            hamiltonians,
        )

    def table(self) -> pd.DataFrame:
        """The scalar labels as a long table, which `read` takes back: id, property, level, value, unit."""
        rows = [
            (self.ids[row], name, labels.levels[level], labels.values[row, level], labels.unit or "")
            for name, labels in self.labels.items()
            for row, level in np.argwhere(labels.mask)
        ]
        return pd.DataFrame(rows, columns=pd.Index(TABLE_COLUMNS))

    def plot(self) -> Any:
        """A Matplotlib figure of each cheaper level against the target, or else of the atoms' distances."""
        from mfjax.data.figures import distance_figure, level_figure

        if self.labels:
            return level_figure(self.numbers, self.labels)
        return distance_figure(self.numbers, self.positions)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: RowIndex) -> "Dataset":
        """The frames that an index, a slice, a list of indices or a boolean mask selects."""
        selection = (
            rows
            if isinstance(rows, slice)
            else np.asarray(jax.device_get(rows), None if np.size(rows) else int)
        )
        index = (
            np.arange(*selection.indices(len(self)))
            if isinstance(selection, slice)
            else np.atleast_1d(np.arange(len(self))[selection])
        )
        return Dataset(
            tuple(self.ids[row] for row in index),
            self.numbers[index],
            self.positions[index],
            self.charges[index],
            self.spins[index],
            {name: labels.take(index) for name, labels in self.labels.items()},
            {name: matrices.take(index) for name, matrices in self.hamiltonians.items()},
            self.theory,
        )

    def __repr__(self) -> str:
        lines = [f"Dataset of {len(self)} frames, up to {self.numbers.shape[-1]} atoms"]
        for name, labels in self.labels.items():
            counts = (f"{level} {n}" for level, n in zip(labels.levels, labels.mask.sum(axis=0), strict=True))
            lines.append(f"  {name} ({labels.unit or 'unit not stated'}): {', '.join(counts)}")
            if labels.force_mask.any():
                lines[-1] += f"; {labels.force_mask.sum()} with forces"
        lines += [f"  Fock matrices: {name} {m.mask.sum()}" for name, m in self.hamiltonians.items()]
        return "\n".join(lines)

    def _check_length(self, count: int) -> None:
        if count != len(self):
            raise MfjaxError(f"There are {count} rows of labels for {len(self)} frames. Give one per frame.")

    def _with_theory(self, levels: Sequence[Level]) -> tuple[Level, ...]:
        for level in levels:
            known = self.level(level.name)
            if known is not None and not known.matches(level):
                raise MfjaxError(f"The data already holds {known}, which is not {level}. Use another file.")
        with_ecp = {self.level(level.name): level.ecp for level in levels if level.ecp}
        known = (replace(level, ecp=with_ecp.get(level, level.ecp)) for level in self.theory)
        return (*known, *(level for level in levels if self.level(level.name) is None))


def _check_atoms(
    ids: tuple[str, ...],
    numbers: Int[np.ndarray, "frames atoms"],
    positions: Float[np.ndarray, "frames atoms 3"],
) -> None:
    real = numbers > 0
    faults = {
        "has no atoms": ~real.any(axis=1),
        "has an atom that is no element": (real[:, 1:] > real[:, :-1]).any(axis=1)
        | ((numbers < 0) | (numbers > 118)).any(axis=1),
        "has a coordinate that is not a finite number": ~np.isfinite(positions).all(axis=(1, 2)),
    }
    for fault, frames in faults.items():
        if frames.any():
            raise MfjaxError(f"Frame {ids[frames.argmax()]} {fault}. Mend or remove that frame.")
