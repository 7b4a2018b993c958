"""A model as an ASE calculator."""

import re
from collections.abc import Sequence

from ase import Atoms
from ase.calculators import calculator

from mfjax.data import read
from mfjax.data.units import is_energy, unit_factor
from mfjax.errors import MfjaxError
from mfjax.multifidelity.models.model import Model
from mfjax.multifidelity.models.potential import finite_values_and_forces

# Words for what is given in units of energy, and is no potential energy surface.
_OTHER_PROPERTIES = re.compile(
    r"\b(e|band|hl)?(gaps?|homo|lumo|homolumo|exc|excitations?)\b|^(ip|ea|zpve)$"
    r"|\b(dipole|ioni[sz]ation|affinity|eigenvalue|fock matrix|frequency)\b"
)


class Calculator(calculator.Calculator):
    """Energies in eV, and forces that are their exact gradient. Geometries are checked as in `predict`.

    A model whose names speak of a gap, an excitation or the like is refused, unless `check_names` is false.
    """

    implemented_properties = ["energy", "free_energy", "forces"]  # noqa: RUF012

    def __init__(self, model: Model, *, extrapolate: bool = False, check_names: bool = True) -> None:
        if model.unit is None:
            raise MfjaxError("ASE works in eV, and the model's unit is not stated. Fit it with a unit.")
        advice = "ASE needs a potential energy. Use model.predict for any other property."
        if not is_energy(model.unit):
            raise MfjaxError(
                f"This is a model of {model.property_name} in {model.unit}, and {advice} "
                "If it is an energy, fit it in hartree, eV, kcal/mol or kJ/mol."
            )
        # Labels from a text file are all called the energy, so their key or column may say more.
        for name in (model.record.definition, model.property_name, model.target) if check_names else ():
            if _OTHER_PROPERTIES.search(_words(name)) or re.fullmatch("[st][1-9]", name.lower()):
                raise MfjaxError(
                    f"This is a model of {name!r}, and {advice} If it is that energy, pass check_names=False."
                )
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
            self._to_ev * part for part in finite_values_and_forces(potential, frame.positions[0])
        )
        self.results = {"energy": float(energy), "free_energy": float(energy), "forces": forces}


def _words(name: str) -> str:
    """`HomoLumo_gap1` becomes `homo lumo gap`."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
