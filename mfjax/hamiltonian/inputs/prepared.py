"""A dataset's frames made ready for the network and the Fock build, padded into few shapes."""

import threading
from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from mfjax import dft
from mfjax.data import Dataset, Level
from mfjax.dft.boundary.meanfield import molecule
from mfjax.dft.eigenproblem.spectrum import Spectrum
from mfjax.hamiltonian.equivariant.correction import Correction, Molecules, Padding, correction
from mfjax.hamiltonian.inputs.checks import count_neighbours
from mfjax.runtime.devices import free_device_memory
from mfjax.runtime.memory import require_memory
from mfjax.runtime.precision import require_precision

Matrix = Float[np.ndarray, "size size"]
_BASELINE_BYTES = 2**30
_SYSTEMS_SHARE = 0.25  # of the free memory


class Frame(NamedTuple):
    """One frame, padded. `baseline` is the Fock matrix of its MINAO density."""

    row: int
    molecule: Molecules
    padding: Padding
    n_orbitals: int
    baseline: Matrix

    def predict(self, model: Correction) -> Matrix:
        return self.baseline + np.asarray(correction(model, self.molecule, self.padding))[0]


def stack(batches: Sequence[Molecules]) -> Molecules:
    """Batches of one shape as one."""
    return Molecules(*map(np.concatenate, zip(*batches, strict=True)))


class PreparedFrames:
    """Prepares the frames of a dataset when they are first wanted, and counts the Fock builds spent on them.

    For `training`, the grid runs in mixed precision and what fits in memory is kept for the next pass.
    """

    def __init__(self, data: Dataset, level: Level, cutoff: float, *, training: bool = False) -> None:
        require_precision("The Fock build")
        self.data, self.level, self.training = data, level, training
        self.builds: Counter[str] = Counter()  # those of this host
        self._counting = threading.Lock()
        neighbours = count_neighbours(data, cutoff)
        firsts, kind_of = data.kinds()
        exact = [dft.Shape.of(molecule(data, row, level.basis), level) for row in firsts.tolist()]
        padded = dft.few_shapes(exact)
        self.shapes = list(dict.fromkeys(padded))
        self.groups = np.array([self.shapes.index(shape) for shape in padded])[kind_of]
        self.n_orbitals = np.array([shape.n_orbitals for shape in exact])[kind_of]
        self._paddings = [
            Padding(shape.n_orbitals, max(int(neighbours[self.groups == group].max()), 1))
            for group, shape in enumerate(self.shapes)
        ]
        # Labels, unlabelled frames and validation each hold a system in use, and those prepared ahead.
        size = max(shape.integral_bytes for shape in self.shapes)
        if training:
            require_memory(4 * size, "Training", "Choose smaller molecules, or a machine with more memory.")
        free = free_device_memory()
        self._ahead = 2 if 12 * size < free else 0
        self._baselines = _Cache(_BASELINE_BYTES * training)
        self._systems = _Cache(int(_SYSTEMS_SHARE * free) * training)

    def stream(self, rows: Iterable[int]) -> Generator[Frame, None, None]:
        """The frames at `rows`, which may be endless. Integrals are prepared in the background."""

        def prepare(row: int) -> tuple[int, dft.System | None]:
            return row, None if row in self._baselines else self._system(row)

        with closing(dft.prefetch(prepare, rows, ahead=self._ahead)) as prepared:
            for row, system in prepared:
                yield self._frame(row, system)

    def stream_systems(
        self, rows: Iterable[int], *, again: bool = False
    ) -> Generator[tuple[Frame, dft.System], None, None]:
        """As `stream`, with each frame's integrals and grid. They are kept if they will be wanted `again`."""
        with closing(dft.prefetch(lambda row: (row, self._system(row)), rows, ahead=self._ahead)) as prepared:
            for row, system in prepared:
                if again:
                    self._systems.offer(row, system)
                yield self._frame(row, system), system

    def count(self, purpose: str, builds: int = 1) -> None:
        with self._counting:
            self.builds[purpose] += builds

    def inputs(self, row: int) -> tuple[Molecules, Padding]:
        """What the network needs of a frame."""
        group = self.groups[row]
        return padded_frame(self.data, row, max(self.shapes[group].n_atoms, 2)), self._paddings[group]

    def residual(self, frame: Frame, system: dft.System, h: Matrix, purpose: str) -> float:
        """The mean of |H - F(D(H))| in hartree."""
        if not np.isfinite(h).all():
            return np.inf
        return float(np.abs(self.residual_matrix(system, h, purpose)).sum() / frame.n_orbitals**2)

    def residual_matrix(self, system: dft.System, h: Matrix, purpose: str) -> Matrix:
        """H - F(D(H)), padded, by the Fock build that the baseline has compiled."""
        density = Spectrum.solve(h, np.asarray(system.overlap), int(system.n_occupied)).density
        self.count(purpose)
        return h - np.asarray(dft.fock(system, density))

    def _system(self, row: int) -> dft.System:
        if row in self._systems:
            return self._systems[row]
        mol, shape = molecule(self.data, row, self.level.basis), self.shapes[self.groups[row]]
        return dft.System.from_molecule(mol, self.level, shape=shape, mixed_precision=self.training)

    def _frame(self, row: int, system: dft.System | None) -> Frame:
        if system is None or row in self._baselines:
            baseline = self._baselines[row]
        else:
            baseline = np.asarray(dft.fock(system, system.guess))
            self.count("baseline")
            self._baselines.offer(row, baseline)
        return Frame(row, *self.inputs(row), int(self.n_orbitals[row]), baseline)


def padded_frame(data: Dataset, row: int, n_atoms: int) -> Molecules:
    """One frame as a batch of one. It is centred, which keeps its digits even without float64."""
    numbers, positions = data.frame(row)
    extra = n_atoms - len(numbers)
    return Molecules(
        np.pad(numbers, (0, extra))[None],
        np.pad(positions - positions.mean(axis=0), [(0, extra), (0, 0)])[None],
        (numbers.sum() - data.charges[[row]]) // 2,
    )


class _Cache(dict):
    """Keeps what comes first until it is full. Under shuffled passes, evicting would gain nothing."""

    def __init__(self, n_bytes: int) -> None:
        super().__init__()
        self.free = n_bytes

    def offer(self, row: int, value: object) -> None:
        if row not in self and (size := sum(leaf.nbytes for leaf in jax.tree.leaves(value))) <= self.free:
            self[row] = value
            self.free -= size
