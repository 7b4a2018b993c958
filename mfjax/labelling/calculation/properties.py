"""The properties that a job can compute, and what each one means."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mfjax.data.labels import SPIN_SQUARED
from mfjax.errors import MfjaxError
from mfjax.names import name_key

# What a job can give beside its numbers. The forces belong to the energy, and are in hartree per Å.
HAMILTONIAN, FORCES = "hamiltonian", "forces"


@dataclass(frozen=True)
class Property:
    """`state` numbers an excited state from 1, and is 0 for a property of the ground state."""

    name: str
    unit: str
    definition: str
    state: int = 0


ENERGY = Property("energy", "hartree", "total ground-state energy")
DIPOLE = Property("electronic_dipole", "debye", "length of the electrons' dipole about the centre of mass")
SPIN = Property(SPIN_SQUARED, "hbar^2", "expectation of the total spin squared in the SCF solution")


def asks_for_forces(names: Sequence[str]) -> bool:
    return any(name_key(name) in (FORCES, "force") for name in names)


def parse_properties(names: Sequence[str], tda: bool) -> list[Property]:
    """The energy, which every job yields, and the scalar properties that `names` ask for."""
    wanted = [ENERGY]
    for name in names:
        key = name_key(name)
        if excited := re.fullmatch(r"excitation([1-9]\d*)", key):
            state = int(excited[1])
            definition = f"vertical excitation energy of singlet {state} by {'TDA' if tda else 'full TDDFT'}"
            wanted.append(Property(f"excitation_{state}", "hartree", definition, state))
        elif found := [own for own in (DIPOLE, SPIN) if key == name_key(own.name)]:
            wanted += found
        elif key != ENERGY.name and not asks_for_forces([name]):
            raise MfjaxError(
                f"Cannot compute {name!r}. "
                "Choose from energy, forces, electronic_dipole, spin_squared, excitation_1, excitation_2, ..."
            )
    return list(dict.fromkeys(wanted))
