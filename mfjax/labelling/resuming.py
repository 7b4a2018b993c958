"""Whether an earlier output still agrees with the input, so that a campaign may carry on from it."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from mfjax.data import Dataset, Labels, Matrices
from mfjax.data.units import unit_factor
from mfjax.errors import MfjaxError

# The rounding of a change of unit.
_SAME = 1e-13


class Inputs(NamedTuple):
    """What an output remembers of its inputs, to tell a label that they lost from one that was computed.

    `given` names the first input's columns, and `last` has a digest of the gaps in each of the last one's.
    """

    given: list[str]
    last: dict[str, str]

    @classmethod
    def of(cls, data: Dataset, earlier: "Inputs | None" = None) -> "Inputs":
        columns = _columns(data)
        given = [name for name, column in columns.items() if column.mask.any()]
        last = {name: column.digest for name, column in columns.items()}
        return cls(given if earlier is None else earlier.given, last)


class _Column(NamedTuple):
    """The labels, forces or Fock matrices of one level. `computed` marks what a job may have given."""

    level: str
    mask: Bool[np.ndarray, " frames"]
    computed: Bool[np.ndarray, " frames"]
    values: Float[np.ndarray, "frames ..."] | Matrices
    labels: Labels | None

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.mask.tobytes()).hexdigest()[:16]


def disagreement(data: Dataset, stored: Dataset, inputs: Inputs) -> str | None:
    """The first way in which `stored` is more or less than `data` with computed labels added."""
    frames = ("numbers", "positions", "charges", "spins")
    if stored.ids != data.ids or not all(
        np.array_equal(getattr(stored, n), getattr(data, n)) for n in frames
    ):
        return "its frames are not those of the input"
    new, old = _columns(data), _columns(stored)
    for fault, name, rows in _faults(new, old, inputs):
        if rows.any():
            return f"the input has {fault} the {name} of frame {data.ids[rows.argmax()]}"
    for level in {column.level for column in new.values() if column.mask.any()}:
        ours, theirs = data.level(level), stored.level(level)
        if ours and not (theirs and theirs.matches(ours)):
            return f"its settings of {level} are not those of the input"
    return None


def _faults(
    new: dict[str, _Column], old: dict[str, _Column], inputs: Inputs
) -> Iterator[tuple[str, str, Bool[np.ndarray, " frames"]]]:
    for name, column in new.items():
        yield "added", name, column.mask & ~old[name].mask if name in old else column.mask
        if column.mask.any():
            yield "changed", name, _changed(column, old[name])
    for name, column in old.items():
        if name in new:
            lacking, may_grow = column.mask & ~new[name].mask, inputs.last.get(name) == new[name].digest
        else:
            lacking, may_grow = column.mask, name not in inputs.given
        yield "removed", name, lacking & ~column.computed if may_grow else lacking


def _changed(new: _Column, old: _Column) -> Bool[np.ndarray, " frames"]:
    factor = 1.0
    if new.labels and old.labels:
        if new.labels.definition not in ("", old.labels.definition):
            return new.mask
        try:
            factor = unit_factor(str(new.labels.unit), str(old.labels.unit))
        except MfjaxError:
            return new.mask
    changed = np.zeros_like(new.mask)
    for row in np.flatnonzero(new.mask):
        ours, theirs = factor * new.values[row], old.values[row]
        changed[row] = ours.shape != theirs.shape or np.any(np.abs(ours - theirs) > _SAME * np.abs(theirs))
    return changed


def _columns(data: Dataset) -> dict[str, _Column]:
    def computed(level: str, costs: Float[np.ndarray, " frames"]) -> Bool[np.ndarray, " frames"]:
        return np.isfinite(costs) & (data.level(level) is not None)

    columns = {
        f"{level} Fock matrix": _Column(level, matrices.mask, computed(level, matrices.costs), matrices, None)
        for level, matrices in data.hamiltonians.items()
    }
    for name, labels in data.labels.items():
        for i, level in enumerate(labels.levels):
            columns[f"{level} {name}"] = _Column(
                level, labels.mask[:, i], computed(level, labels.costs[:, i]), labels.values[:, i], labels
            )
            if labels.forces is not None:
                columns[f"{level} {name}'s forces"] = _Column(
                    level,
                    labels.force_mask[:, i],
                    computed(level, labels.costs[:, i]),
                    labels.forces[:, i],
                    labels,
                )
    return columns
