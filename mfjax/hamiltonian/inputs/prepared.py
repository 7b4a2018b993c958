"""A dataset's frames made ready for the network and the Fock build, padded into few shapes."""

import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from mfjax import dft
from mfjax.data import Batch, Dataset, Level
from mfjax.dft.boundary.meanfield import molecule
from mfjax.dft.shapes import repaying_shapes
from mfjax.hamiltonian.equivariant.correction import Correction, Padding, correction
from mfjax.hamiltonian.inputs.checks import count_neighbours
from mfjax.hamiltonian.inputs.refinement import Build, Matrix, looped, measured
from mfjax.runtime.devices import free_device_memory
from mfjax.runtime.memory import require_memory
from mfjax.runtime.precision import require_precision

_MATRIX_BYTES = 2**30
_SYSTEMS_SHARE = 0.25  # of the free memory
_COMPILATIONS = 1.5  # what a prediction compiles for a shape, over what an SCF does
_coulomb = jax.jit(lambda repulsion, density: repulsion.coulomb(density))


class Frame(NamedTuple):
    """One frame, padded. `baseline` is the Fock matrix of its MINAO density."""

    row: int
    n_orbitals: int
    baseline: Matrix


def centred_batch(data: Dataset, rows: Sequence[int], n_atoms: int) -> Batch:
    """`data.batch` with each frame about its centre, which keeps its digits even without float64."""
    batch = data.batch(rows, n_atoms=n_atoms)
    real = (batch.numbers > 0)[:, :, None]
    centres = batch.positions.mean(axis=1, where=real, keepdims=True)
    return replace(batch, positions=np.where(real, batch.positions - centres, 0))


def completed(loop: bool, system: dft.System, h: Array, tolerance: float = 1e-8) -> Array:
    """The prediction, from the sum `h` of the baseline and a network's correction. Pure."""
    return dft.coulomb_loop(system, h, system.guess, tolerance=tolerance) if loop else h


def predicted_fock(
    model: Correction, batch: Batch, padding: Padding, baseline: Matrix, system: dft.System
) -> Matrix:
    """H for a batch of one frame, padded as `system` is. It is NaN if the model's loop has no solution."""
    h = baseline + np.asarray(correction(model, batch, padding))[0]
    return looped(system, h, np.asarray(system.guess)) if model.loop else h


def ideal_correction(loop: bool, frame: Frame, system: dft.System, fock: Matrix, density: Matrix) -> Matrix:
    """What a network should give, if `fock` is the Fock matrix of `density`. With the `loop` it is local."""
    learned = fock - frame.baseline
    if loop:
        learned -= np.asarray(_coulomb(system.repulsion, density - np.asarray(system.guess)))
    return learned.astype(np.float32)


class PreparedFrames:
    """Prepares the frames of a dataset when they are first wanted, and counts the Fock builds spent on them.

    For `training`, the grid runs in mixed precision and what fits in memory is kept for the next pass.
    """

    def __init__(self, data: Dataset, level: Level, cutoff: float, *, training: bool = False) -> None:
        require_precision("The Fock build")
        self.data, self.level, self.training = data, level, training
        self._bare = data.bare()
        self.builds: Counter[str] = Counter()  # those of this host
        self._counting = threading.Lock()
        neighbours = count_neighbours(data, cutoff)
        firsts, kind_of = data.kinds()
        exact = [dft.Shape.of(molecule(data, row, level.basis), level) for row in firsts.tolist()]
        if training:
            padded = dft.few_shapes(exact)
        else:
            by_frame = repaying_shapes([exact[kind] for kind in kind_of], _COMPILATIONS)
            padded = [by_frame[row] for row in firsts]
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
        self._baselines, self._derived = (_Cache(_MATRIX_BYTES if training else 0) for _ in range(2))
        self._systems = _Cache(int(_SYSTEMS_SHARE * free) if training else 0)

    def stream(
        self, rows: Iterable[int], *, again: bool = False
    ) -> Generator[tuple[Frame, dft.System], None, None]:
        """The frames at `rows`, which may be endless, each with its integrals and grid.

        Those are prepared in the background, and kept if they will be wanted `again`.
        """
        with closing(dft.prefetch(lambda row: (row, self.system(row)), rows, ahead=self._ahead)) as prepared:
            for row, system in prepared:
                if again:
                    self._systems.offer(row, system)
                yield self._frame(row, system), system

    def stream_derived(
        self, derive: Callable[[Frame, dft.System], Matrix], rows: Iterable[int]
    ) -> Generator[tuple[int, Matrix], None, None]:
        """Each row with `derive` of its pair. That must always be one function: its matrices are kept."""

        def prepare(row: int) -> tuple[int, dft.System | None]:
            return row, None if row in self._derived else self.system(row)

        with closing(dft.prefetch(prepare, rows, ahead=self._ahead)) as prepared:
            for row, system in prepared:
                if system is None or row in self._derived:
                    yield row, self._derived[row]
                else:
                    self._derived.offer(row, derived := derive(self._frame(row, system), system))
                    yield row, derived

    def count(self, purpose: str, builds: int = 1) -> None:
        with self._counting:
            self.builds[purpose] += builds

    def inputs(self, rows: Sequence[int]) -> tuple[Batch, Padding]:
        """What the network needs of frames of one shape."""
        group = self.groups[rows[0]]
        return centred_batch(self._bare, rows, self.shapes[group].n_atoms), self._paddings[group]

    def predict(self, model: Correction, frame: Frame, system: dft.System) -> Matrix:
        return predicted_fock(model, *self.inputs([frame.row]), frame.baseline, system)

    def residual(self, system: dft.System, h: Matrix, purpose: str) -> Matrix:
        """H - F(D(H)), padded. It is infinite unless `h` is finite."""
        _, residual, builds = measured(system, h)
        self.count(purpose, builds)
        return residual

    def system(self, row: int) -> dft.System:
        if row in self._systems:
            return self._systems[row]
        mol, shape = molecule(self.data, row, self.level.basis), self.shapes[self.groups[row]]
        return dft.System.from_molecule(mol, self.level, shape=shape, mixed_precision=self.training)

    def _frame(self, row: int, system: dft.System) -> Frame:
        if row in self._baselines:
            baseline = self._baselines[row]
        else:
            baseline = Build.of(system, np.asarray(system.guess)).fock
            self.count("baseline")
            self._baselines.offer(row, baseline)
        return Frame(row, int(self.n_orbitals[row]), baseline)


class _Cache(dict):
    """Keeps what comes first until it is full. Under shuffled passes, evicting would gain nothing."""

    def __init__(self, n_bytes: int) -> None:
        super().__init__()
        self.free = n_bytes

    def offer(self, row: int, value: object) -> None:
        if row not in self and (size := sum(leaf.nbytes for leaf in jax.tree.leaves(value))) <= self.free:
            self[row] = value
            self.free -= size
