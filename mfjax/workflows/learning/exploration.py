"""New frames from dynamics with the present model, which stops wherever that model is unsure."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms, units
from ase.md.langevin import Langevin
from jaxtyping import Float

from mfjax.data import Dataset
from mfjax.data.units import unit_factor
from mfjax.errors import MfjaxError
from mfjax.multifidelity import Calculator, Model
from mfjax.multifidelity.checks.contacts import gaps_of

Positions = Float[np.ndarray, "frames atoms 3"]
_HEATING = 1.3  # a long run reaches what a short one finds only when it is hotter
_STEP, _FRICTION = 1.0 * units.fs, 0.01 / units.fs
_STEPS_PER_SAMPLE, _SAMPLES_PER_WALK = 15, 60
# In eV/Å, for a frame's mean force error bar: a walk ends at so many times the model's error, within these.
_UNSURE, _LEAST_UNSURE, _MOST_UNSURE = 4.0, 0.15, 0.8
_APART = 4  # samples between two that are chosen
_SHAKING = 0.04  # Å in each coordinate, at 300 K
_MEAN_OVER_DEVIATION = np.sqrt(2 / np.pi)


class Explored(NamedTuple):
    """The samples of all walks, with the error bars of each one's energy and forces, in the labels' unit.

    `stopped` counts the walks that the model's doubt cut short.
    """

    positions: Positions
    std: Float[np.ndarray, " frames"]
    force_std: Float[np.ndarray, " frames"]
    stopped: int

    @property
    def errors(self) -> tuple[float, float]:
        """The MAEs that the error bars expect along the walks, of the energy and of the forces."""
        energy, forces = (_MEAN_OVER_DEVIATION * bars.mean() for bars in (self.std, self.force_std))
        return float(energy), float(forces)

    def chosen(self, count: int, random: np.random.Generator) -> Positions:
        """In turns the most doubtful and any, since the doubtful alone would neglect the usual frames."""
        queues = [
            iter(np.argsort(-self.force_std).tolist()),
            iter(random.permutation(len(self.std)).tolist()),
        ]
        rows: list[int] = []
        for turn in range(count):
            free = (row for row in queues[turn % 2] if all(abs(row - other) >= _APART for other in rows))
            rows += [row] if (row := next(free, None)) is not None else []
        return self.positions[rows]


def check_structures(frames: Dataset, kelvin: float) -> None:
    if not 0 < kelvin < np.inf:
        raise MfjaxError(f"The temperature is {kelvin} K. Give a positive number.")
    if len(frames.kinds()[0]) > 1 or (frames.numbers != frames.numbers[:1]).any() or frames.n_atoms[0] < 2:
        raise MfjaxError(
            "Dynamics explores one molecule of two or more atoms. Give one structure, or several with the "
            "same atoms in the same order."
        )


def shaken(frames: Dataset, count: int, kelvin: float, random: np.random.Generator) -> Positions:
    """Displaced copies of the frames in turn, for a first model."""
    positions = frames.positions[np.arange(count) % len(frames)]
    spread = _SHAKING * min(kelvin / 300, 3) ** 0.5
    return positions + random.normal(0, spread, positions.shape) * (frames.numbers[:1, :, None] > 0)


def explore(
    model: Model, starts: Dataset, kelvin: float, samples: int, random: np.random.Generator
) -> Explored:
    """Langevin walks, each from one of `starts` or from a frame that an earlier walk reached safely."""
    numbers, to_ev = starts.frame(0)[0], unit_factor(str(model.unit), "eV")
    state = {"charge": int(starts.charges[0]), "multiplicity": int(starts.spins[0]) + 1}
    calculator: Any = Calculator(model, extrapolate=True)
    atoms = Atoms(numbers, starts.frame(0)[1], info=state, calculator=calculator)
    limit = np.clip(_UNSURE * to_ev * model.force_error, _LEAST_UNSURE, _MOST_UNSURE)
    kelvin, safe, found, stopped = _HEATING * kelvin, list(starts.positions[:, : len(numbers)]), [], 0
    walk = Langevin(atoms, _STEP, temperature_K=kelvin, friction=_FRICTION, fixcm=False, rng=random)
    spreads, left = np.sqrt(units.kB * kelvin * atoms.get_masses())[:, None], 0
    for _ in range(samples):
        if not left:
            atoms.positions, left = safe[random.integers(len(safe))], _SAMPLES_PER_WALK
            atoms.set_momenta(spreads * random.standard_normal(atoms.positions.shape))
        left, doubt = left - 1, np.inf
        with suppress(MfjaxError):  # a broken bond or a collision, which no label should be spent on
            walk.run(_STEPS_PER_SAMPLE)
            model.domain.check_contacts(numbers, gaps_of(numbers, atoms.positions))
            doubt = calculator.get_property("force_std", atoms).mean()
            found.append(
                (atoms.get_positions(), calculator.get_property("std", atoms) / to_ev, doubt / to_ev)
            )
        if not doubt <= limit:
            left, stopped = 0, stopped + 1
        elif not left:
            safe.append(atoms.get_positions())
    if not found:
        raise MfjaxError(
            f"Every walk at {kelvin:.0f} K broke a bond at once. Start from a relaxed structure, or lower "
            "the temperature."
        )
    positions, std, force_std = map(np.array, zip(*found, strict=True))
    padding = [(0, 0), (0, starts.numbers.shape[1] - len(numbers)), (0, 0)]
    return Explored(np.pad(positions, padding), std, force_std, stopped)
