"""Labels of a dataset: scalar properties by level, and ragged Fock matrices."""

from collections.abc import Sequence
from dataclasses import replace

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from mfjax.data.units import unit_factor, unit_name
from mfjax.errors import MfjaxError
from mfjax.names import choose, find_name

SPIN_SQUARED = "spin_squared"  # stored beside the energies of open shells, to judge them by


class Labels(eqx.Module):
    """One scalar property at several levels, with gaps.

    `values` is NaN wherever `mask` is false. `costs` holds the CPU seconds of the job behind each label,
    and NaN where that is unknown. `unit` is None when the user did not state it. `forces`, if there are
    any, are minus the labels' gradients in `unit` per Å, and NaN throughout for a label that has none.
    """

    values: Float[np.ndarray, "frames levels"]
    mask: Bool[np.ndarray, "frames levels"]
    costs: Float[np.ndarray, "frames levels"]
    levels: tuple[str, ...] = eqx.field(static=True)
    unit: str | None = eqx.field(static=True)
    definition: str = eqx.field(static=True)
    forces: Float[np.ndarray, "frames levels atoms 3"] | None = None

    @classmethod
    def from_array(
        cls,
        values: ArrayLike,
        levels: Sequence[str],
        *,
        unit: str | None = None,
        costs: ArrayLike = np.nan,
        definition: str = "",
        forces: ArrayLike | None = None,
    ) -> "Labels":
        """Labels from a (frames, levels) array in which NaN marks a gap, as it does in `forces`."""
        table = np.array(values, dtype=np.float64)
        if table.ndim != 2 or table.shape[1] != len(levels):
            raise MfjaxError(
                f"Labels of shape {table.shape} need one column for each of {len(levels)} levels."
            )
        if len(set(levels)) < len(levels):
            raise MfjaxError(f"A level is listed twice in {', '.join(levels)}. List each once.")
        if np.isinf(table).any():
            row, column = np.argwhere(np.isinf(table))[0]
            raise MfjaxError(f"The label in row {row} at {levels[column]} is infinite. Leave it out.")
        mask = ~np.isnan(table)
        seconds = np.where(mask, np.asarray(costs, dtype=np.float64), np.nan)
        unit = unit_name(unit) if unit else None
        labels = cls(table, mask, seconds, tuple(levels), unit, definition)
        return labels if forces is None else labels.with_forces(forces)

    @property
    def force_mask(self) -> Bool[np.ndarray, "frames levels"]:
        """Which labels come with forces."""
        return np.zeros_like(self.mask) if self.forces is None else ~np.isnan(self.forces[:, :, 0, 0])

    def mostly_have_forces(self, level: str) -> bool:
        """Whether over half of the labels at `level` come with forces."""
        column = find_name(level, self.levels)
        return column is not None and bool(2 * self.force_mask[:, column].sum() > self.mask[:, column].sum())

    def with_forces(self, forces: ArrayLike) -> "Labels":
        """The same labels with `forces`, in their unit per Å."""
        return replace(self, forces=_checked_forces(np.array(forces, np.float64), self.mask, self.levels))

    def where(self, keep: Bool[np.ndarray, "frames levels"]) -> "Labels":
        """The same labels, with gaps wherever `keep` is false."""
        values, costs = (np.where(keep, part, np.nan) for part in (self.values, self.costs))
        forces = None if self.forces is None else np.where(keep[:, :, None, None], self.forces, np.nan)
        return replace(self, values=values, mask=self.mask & keep, costs=costs, forces=forces)

    def at(self, levels: Sequence[str]) -> "Labels":
        """The named levels alone, in the order given."""
        found = [self.levels.index(choose("level", level, self.levels)) for level in levels]
        return Labels.from_array(
            self.values[:, found],
            [self.levels[column] for column in found],
            unit=self.unit,
            costs=self.costs[:, found],
            definition=self.definition,
            forces=None if self.forces is None else self.forces[:, found],
        )

    def to(self, unit: str | None) -> "Labels":
        """The same labels in `unit`, if one is given. Labels that had no unit are declared to be in it."""
        if not unit:
            return self
        factor = 1.0 if self.unit is None else unit_factor(self.unit, unit)
        forces = None if self.forces is None else self.forces * factor
        return replace(self, values=self.values * factor, unit=unit_name(unit), forces=forces)

    def take(self, rows: Int[np.ndarray, " rows"]) -> "Labels":
        """The labels of these frames."""
        forces = None if self.forces is None else self.forces[rows]
        return replace(
            self, values=self.values[rows], mask=self.mask[rows], costs=self.costs[rows], forces=forces
        )


def _checked_forces(
    forces: np.ndarray, mask: Bool[np.ndarray, "frames levels"], levels: Sequence[str]
) -> Float[np.ndarray, "frames levels atoms 3"]:
    if forces.ndim != 4 or (*forces.shape[:2], forces.shape[3]) != (*mask.shape, 3):
        raise MfjaxError(f"Forces of shape {forces.shape} must be (frames, levels, atoms, 3).")
    given = ~np.isnan(forces).all(axis=(2, 3))
    for fault, cells in {
        "are not all finite": given & ~np.isfinite(forces).all(axis=(2, 3)),
        "belong to no label": given & ~mask,
    }.items():
        if cells.any():
            row, column = np.argwhere(cells)[0]
            raise MfjaxError(f"The forces in row {row} at {levels[column]} {fault}. Mend or remove them.")
    return forces


class Matrices(eqx.Module):
    """One symmetric matrix per frame, in hartree and PySCF's orbital order, with gaps.

    Frame i keeps its lower triangle, by rows, at `values[offsets[i]:]`. `sizes[i]` counts its orbitals and
    is zero in a gap. After `mfjax.read`, `values` is mapped from the file and loads only what is used.
    """

    values: Float[np.ndarray, " entries"]
    offsets: Int[np.ndarray, " frames"]
    sizes: Int[np.ndarray, " frames"]
    costs: Float[np.ndarray, " frames"]

    @classmethod
    def from_list(
        cls, matrices: Sequence[ArrayLike | None] | np.ndarray, *, costs: ArrayLike = np.nan
    ) -> "Matrices":
        """Pack one square matrix per frame; None marks a gap."""
        squares = [np.zeros((0, 0)) if m is None else np.asarray(m, dtype=np.float64) for m in matrices]
        for row, m in enumerate(squares):
            # The tolerance admits matrices that were stored in float32. NaN fails it.
            if m.ndim != 2 or m.shape != m.T.shape or not np.all(np.abs(m - m.T) < 1e-5):
                raise MfjaxError(f"The matrix in row {row} is not finite, square and symmetric.")
        sizes = np.array([len(m) for m in squares], dtype=np.int64)
        values = np.concatenate([np.zeros(0), *(m[np.tril_indices(len(m))] for m in squares)])
        seconds = np.where(sizes > 0, np.asarray(costs, dtype=np.float64), np.nan)
        return cls(values, cls.packed_offsets(sizes)[:-1], sizes, seconds)

    @staticmethod
    def packed_offsets(sizes: Int[np.ndarray, " frames"]) -> Int[np.ndarray, " frames+1"]:
        """Where each triangle starts, and the last ends, when they are stored end to end."""
        return np.concatenate([[0], np.cumsum(sizes * (sizes + 1) // 2)])

    @property
    def mask(self) -> Bool[np.ndarray, " frames"]:
        """Which frames have a matrix."""
        return self.sizes > 0

    def triangle(self, row: int | np.integer) -> Float[np.ndarray, " entries"]:
        """One frame's lower triangle, row by row."""
        size, start = self.sizes[row], self.offsets[row]
        return self.values[start : start + size * (size + 1) // 2]

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, row: int | np.integer) -> Float[np.ndarray, "orbitals orbitals"]:
        """The full matrix of one frame; empty in a gap."""
        size = self.sizes[row]
        matrix = np.zeros((size, size))
        i, j = np.tril_indices(size)
        matrix[i, j] = matrix[j, i] = self.triangle(row)
        return matrix

    def take(self, rows: Int[np.ndarray, " rows"]) -> "Matrices":
        return Matrices(self.values, self.offsets[rows], self.sizes[rows], self.costs[rows])
