"""What one output holds, and how that moves to another orientation."""

from dataclasses import dataclass, field, replace

import numpy as np
from ase import units
from ase.build.rotate import rotation_matrix_from_points
from ase.data import atomic_masses
from jaxtyping import Float, Int

TOLERANCE = 1e-3  # Å by which an atom may be off in two prints of one geometry


@dataclass(frozen=True)
class Job:
    """A job's last geometry in Å and its results, in hartree, debye and CPU seconds.

    A job without results has a `fault` if it failed, or a `refusal` if it cannot be read with certainty.
    `unread` says which printed results are left out, and why.
    """

    numbers: Int[np.ndarray, " atoms"] = field(default_factory=lambda: np.zeros(0, int))
    positions: Float[np.ndarray, "atoms 3"] = field(default_factory=lambda: np.zeros((0, 3)))
    charge: int = 0
    spin: int | None = None
    level: str = ""
    energy: float = np.nan
    forces: Float[np.ndarray, "atoms 3"] | None = None
    dipole: Float[np.ndarray, " 3"] | None = None
    excitations: tuple[float, ...] = ()
    oscillators: tuple[float, ...] = ()
    seconds: float = np.nan
    unread: tuple[str, ...] = ()
    fault: str = ""
    refusal: str = ""

    @property
    def succeeded(self) -> bool:
        return not (self.fault or self.refusal)

    @property
    def unpaired(self) -> int:
        """The stated number of unpaired electrons, or else the lowest."""
        return int(self.numbers.sum() - self.charge) % 2 if self.spin is None else self.spin

    @property
    def kind(self) -> tuple[int, ...]:
        """What all jobs on one frame share."""
        return (self.charge, self.unpaired, *self.numbers.tolist())

    @property
    def scalars(self) -> dict[str, float]:
        """Every label, by the name of its property."""
        dipole = () if self.dipole is None else self.dipole.tolist()
        return (
            {"energy": self.energy}
            | {f"dipole_{axis}": value for axis, value in zip("xyz", dipole, strict=False)}
            | {f"excitation_{state}": value for state, value in enumerate(self.excitations, 1)}
            | {f"oscillator_{state}": value for state, value in enumerate(self.oscillators, 1)}
        )

    def with_dipole(self, dipole: Float[np.ndarray, " 3"], origin: Float[np.ndarray, " 3"]) -> "Job":
        """With a dipole about `origin`, moved to the centre of mass: μ - q (centre - origin)."""
        centre = np.average(self.positions, axis=0, weights=atomic_masses[self.numbers])
        return replace(self, dipole=dipole - self.charge * (centre - origin) / units.Debye)

    def without(self, what: str, reason: str) -> "Job":
        """Without its `forces` or its `dipole`, and with the reason if it had them."""
        if getattr(self, what) is None:
            return self
        return replace(self, **{what: None}, unread=(*self.unread, f"{what}, {reason}"))

    def onto(self, positions: Float[np.ndarray, "atoms 3"]) -> "Job":
        """Turned and shifted, never mirrored, to lie as close to `positions` as it can."""
        own, centre = self.positions - self.positions.mean(axis=0), positions.mean(axis=0)
        turn = rotation_matrix_from_points(own.T, (positions - centre).T).T
        forces, dipole = (None if vector is None else vector @ turn for vector in (self.forces, self.dipole))
        return replace(self, positions=own @ turn + centre, forces=forces, dipole=dipole)

    def distance(self, other: "Job") -> float:
        """How far the worst atom is from its place in `other` after alignment. Infinite for other atoms."""
        if not np.array_equal(self.numbers, other.numbers):
            return np.inf
        return float(np.linalg.norm(self.onto(other.positions).positions - other.positions, axis=1).max())
