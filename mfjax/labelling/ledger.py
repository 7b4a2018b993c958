"""The labels of a campaign while they accumulate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mfjax.data import Dataset, Labels, Level, Matrices
from mfjax.data.units import unit_factor
from mfjax.errors import MfjaxError
from mfjax.labelling.calculation.job import Outcome
from mfjax.labelling.calculation.properties import ENERGY, FORCES, HAMILTONIAN, SPIN, Property
from mfjax.names import find_name

_SAME_SOLUTION = 1e-5  # hartree
_START_AFRESH = "Label the frames alone, from their structure file or as data.bare(), into another output."


class Ledger:
    """Starts from the labels that `data` holds, and never overwrites one."""

    def __init__(self, data: Dataset, levels: Sequence[Level], properties: Sequence[Property]) -> None:
        for wanted in properties:
            data = data.with_labels(wanted.name, _widened(data, wanted, levels), levels)
        self._data = data
        self._properties = properties
        self._new_matrices: dict[Level, dict[int, tuple[np.ndarray, float]]] = {}

    def lacks(self, row: int, level: Level, hamiltonian: bool, forces: bool) -> bool:
        """Whether a job at `level` would add anything to this row."""
        matrices = self._data.hamiltonians.get(level.name)
        if hamiltonian and (matrices is None or not matrices.sizes[row]):
            return True
        energies = self._data.labels[ENERGY.name]
        if forces and (
            energies.forces is None or np.isnan(energies.forces[row, energies.levels.index(level.name), 0, 0])
        ):
            return True
        needed = [wanted for wanted in self._properties if wanted != SPIN or self._data.spins[row]]
        tables = [self._data.labels[wanted.name] for wanted in needed]
        return not all(labels.mask[row, labels.levels.index(level.name)] for labels in tables)

    def record(self, outcome: Outcome) -> None:
        for wanted in self._properties:
            labels = self._data.labels[wanted.name]
            if wanted.name not in outcome.values:
                continue
            if not labels.mask[cell := (outcome.row, labels.levels.index(outcome.level.name))]:
                labels.values[cell] = outcome.values[wanted.name] * unit_factor(wanted.unit, str(labels.unit))
                labels.mask[cell], labels.costs[cell] = True, outcome.seconds[wanted.name]
        if FORCES in outcome.values:
            self._record_forces(outcome)
        if HAMILTONIAN in outcome.values:
            entry = outcome.values[HAMILTONIAN], outcome.seconds[HAMILTONIAN]
            self._new_matrices.setdefault(outcome.level, {})[outcome.row] = entry

    def _record_forces(self, outcome: Outcome) -> None:
        """They join a stored energy only if it is that of their own job, whose cost the label takes."""
        labels = self._data.labels[ENERGY.name]
        cell, factor = (
            (outcome.row, labels.levels.index(outcome.level.name)),
            unit_factor(ENERGY.unit, str(labels.unit)),
        )
        if abs(labels.values[cell] / factor - outcome.values[ENERGY.name]) > _SAME_SOLUTION:
            outcome.failure = f"its stored energy is not the one that these forces belong to. {_START_AFRESH}"
            del outcome.values[FORCES]
            return
        if (table := labels.forces) is None:
            table = np.full((*labels.values.shape, *self._data.positions.shape[1:]), np.nan)
            self._data = self._data.with_labels(ENERGY.name, replace(labels, forces=table))
        if np.isnan(table[cell]).all():
            found = factor * outcome.values[FORCES]
            table[cell], labels.costs[cell] = (
                np.pad(found, [(0, self._data.numbers.shape[1] - len(found)), (0, 0)]),
                outcome.seconds[FORCES],
            )

    def dataset(self) -> Dataset:
        data = self._data
        for level, new in self._new_matrices.items():
            old = data.hamiltonians.get(level.name)
            entries = [
                (old[row], old.costs[row])
                if old is not None and old.sizes[row]
                else new.get(row, (None, np.nan))
                for row in range(len(data))
            ]
            matrices, costs = zip(*entries, strict=True)
            data = data.with_hamiltonians(level, Matrices.from_list(matrices, costs=np.array(costs)))
        return data


def _widened(data: Dataset, wanted: Property, levels: Sequence[Level]) -> Labels:
    """A copy of the labels of one property, with an empty column for each level that is new to it."""
    old = data.labels.get(wanted.name) or Labels.from_array(
        np.zeros((len(data), 0)), [], unit=wanted.unit, definition=wanted.definition
    )
    if old.unit is None or old.definition not in ("", wanted.definition):
        raise MfjaxError(
            f"The {wanted.name} labels that are already there ({old.definition or 'with no unit'}) cannot be "
            f"joined by the {wanted.definition} in {wanted.unit}. {_START_AFRESH}"
        )
    unit_factor(wanted.unit, old.unit)
    names = list(old.levels)
    for level in levels:
        if find_name(level.name, names) is None:
            names.append(level.name)
        elif data.level(level.name) is None:
            raise MfjaxError(f"There are {level.name} labels with unknown settings already. {_START_AFRESH}")
    gaps = np.full((len(data), len(names) - len(old.levels)), np.nan)
    values, costs = np.hstack([old.values, gaps]), np.hstack([old.costs, gaps])
    extra = [(0, 0), (0, gaps.shape[1]), (0, 0), (0, 0)]
    forces = None if old.forces is None else np.pad(old.forces, extra, constant_values=np.nan)
    return Labels.from_array(
        values, names, unit=old.unit, costs=costs, definition=old.definition, forces=forces
    )
