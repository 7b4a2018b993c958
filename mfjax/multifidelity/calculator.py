"""A model as an ASE calculator."""

from collections.abc import Sequence

import numpy as np
from ase import Atoms
from ase.calculators import calculator

from mfjax.data import read
from mfjax.data.units import unit_factor
from mfjax.errors import MfjaxError
from mfjax.multifidelity.model import Model
from mfjax.multifidelity.potential import values_and_forces


class Calculator(calculator.Calculator):
    """Energies in eV, and forces that are their exact gradient. Geometries are checked as in `predict`."""

    implemented_properties = ["energy", "free_energy", "forces"]  # noqa: RUF012

    def __init__(self, model: Model, *, extrapolate: bool = False) -> None:
        if model.unit is None:
            raise MfjaxError("ASE works in eV, and the model's unit is not stated. Fit it with a unit.")
        super().__init__()
        self.model, self.extrapolate, self._to_ev = model, extrapolate, unit_factor(model.unit, "eV")

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] | None = None,
        system_changes: Sequence[str] | None = None,
    ) -> None:
        super().calculate(atoms)
        frame = read(self.atoms)
        self.model = self.model.covering(frame)
        potential = self.model.potential(frame, extrapolate=self.extrapolate)
        energy, forces = (
            self._to_ev * np.asarray(part) for part in values_and_forces(potential, frame.positions[0])
        )
        if not np.isfinite(forces).all():
            raise MfjaxError("The forces are not finite. Check that no two atoms are in one place.")
        self.results = {"energy": float(energy), "free_energy": float(energy), "forces": forces}
