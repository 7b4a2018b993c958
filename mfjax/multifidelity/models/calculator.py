"""A model as an ASE calculator."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from ase import Atoms
from ase.calculators import calculator

from mfjax.data import read
from mfjax.data.units import is_energy, unit_factor
from mfjax.errors import MfjaxError
from mfjax.multifidelity.checks.contacts import MARGIN, gaps_of
from mfjax.multifidelity.descriptors.bonds import FADING
from mfjax.multifidelity.models.model import Model
from mfjax.multifidelity.models.potential import Potential, with_forces

# Words for what is given in units of energy, and is no potential energy surface.
_OTHER_PROPERTIES = re.compile(
    r"\b(e|band|hl)?(gaps?|homo|lumo|homolumo|exc|excitations?)\b|^(ip|ea|zpve)$"
    r"|\b(dipole|ioni[sz]ation|affinity|eigenvalue|fock matrix|frequency)\b"
)


_features = jax.jit(Potential.features)


class _Prepared(NamedTuple):
    """What holds for as long as a molecule stays near the `gaps` between its atoms at which it was read."""

    model: Model
    info: str
    gaps: np.ndarray
    design: np.ndarray
    potential: Potential
    step: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

    def serves(self, atoms: Atoms, gaps: np.ndarray) -> bool:
        same_bonds = np.array_equal(gaps < FADING[1], self.gaps < FADING[1])
        return (
            same_bonds
            and not (gaps > self.gaps + MARGIN).any()
            and not (gaps < self.gaps - MARGIN).any()
            and repr(atoms.info) == self.info
        )


class Calculator(calculator.Calculator):
    """Energies in eV, forces that are their exact gradient, and on request their `std` and `force_std`.

    Unless `extrapolate` is set, it stops where atoms leave the training data, and names them.
    A model whose names speak of a gap, an excitation or the like is refused, unless `check_names` is false.
    """

    implemented_properties = ["energy", "free_energy", "forces", "std", "force_std"]  # noqa: RUF012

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
        self._prepared: _Prepared | None = None

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] | None = None,
        system_changes: Sequence[str] | None = None,
    ) -> None:
        super().calculate(atoms)
        atoms = self.atoms
        assert atoms is not None
        gaps = gaps_of(atoms.numbers, atoms.positions)
        if system_changes is None or set(system_changes) - {"positions"}:
            self._prepared = None
        prepared = self._prepared or self._prepare(atoms, gaps)
        if not self.extrapolate:
            self.model.domain.check_contacts(atoms.numbers, gaps)
        if prepared.model is not self.model or not prepared.serves(atoms, gaps):
            prepared = self._prepare(atoms, gaps)
        energy, forces = (self._to_ev * part for part in prepared.step(atoms.positions))
        self.results = {"energy": float(energy), "free_energy": float(energy), "forces": forces}
        if {"std", "force_std"} & set(properties or ()):
            deviations = self.model.deviations(
                np.asarray(_features(prepared.potential, atoms.positions))[None]
            )
            surrogate = self.model.surrogate
            self.results["std"] = self._to_ev * float(surrogate.std(deviations, prepared.design)[0])
            self.results["force_std"] = self._to_ev * surrogate.force_std(deviations, atoms.numbers[None])[0]
        self._prepared = prepared

    def check_state(self, atoms: Atoms, tol: Any = None) -> list[str]:
        """Compared exactly. ASE asks three times a step, and its tolerance makes that a tenth of the time."""
        return super().check_state(atoms, tol)

    def __getstate__(self) -> dict[str, Any]:
        """A copy for another process leaves out the compiled calls."""
        return vars(self) | {"_prepared": None}

    def _prepare(self, atoms: Atoms, gaps: np.ndarray) -> _Prepared:
        frame = read(atoms)
        self.model = self.model.covering(frame)
        potential = self.model.potential(frame, extrapolate=self.extrapolate)
        return _Prepared(
            self.model, repr(atoms.info), gaps, self.model.design(frame), potential, with_forces(potential)
        )


def _words(name: str) -> str:
    """`HomoLumo_gap1` becomes `homo lumo gap`."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
