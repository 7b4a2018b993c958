"""A network with what it was trained for: the object that users hold."""

import json
from collections import defaultdict
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from ase.data import chemical_symbols
from flax import nnx
from jaxtyping import Array, Float, PyTree
from pyscf import gto
from pyscf.lib.parameters import BOHR

from mfjax import dft
from mfjax.data import Batch, Dataset, Level
from mfjax.data.geometry import check_geometry
from mfjax.data.readers.reading import Source, as_dataset
from mfjax.dft.boundary.meanfield import molecule
from mfjax.dft.inner_loop import without_grids
from mfjax.dft.motion.guards import guarded
from mfjax.dft.shapes import GrowingShapes
from mfjax.dft.starts import safe_start
from mfjax.errors import MfjaxError
from mfjax.hamiltonian.equivariant.correction import Correction, Padding, correction
from mfjax.hamiltonian.equivariant.layers import Sizes
from mfjax.hamiltonian.equivariant.layout import Layout
from mfjax.hamiltonian.inputs.baselines import Baseline
from mfjax.hamiltonian.inputs.checks import (
    check_basis,
    check_domain,
    check_system,
    count_neighbours,
    frame_of,
    refuse_frozen,
    with_its_baseline,
)
from mfjax.hamiltonian.inputs.levels import choose_level
from mfjax.hamiltonian.inputs.prepared import PreparedFrames, centred_batch, completed, predicted_fock
from mfjax.hamiltonian.inputs.refinement import (
    Build,
    Matrix,
    check_refine,
    no_solution,
    refined,
    system_spectrum,
)
from mfjax.hamiltonian.storage import Stored, digest, write_network
from mfjax.names import name_key
from mfjax.runtime.devices import on_cpu
from mfjax.runtime.precision import working_precision
from mfjax.runtime.pytrees import Function
from mfjax.runtime.tracing import is_traced

_SHAPES: defaultdict[Level, GrowingShapes] = defaultdict(GrowingShapes)


class _Fixed:
    """A model without its weights. It is no pytree, which hides its tables from `jax.grad` and Optax."""

    def __init__(self, model: Correction) -> None:
        self.model = model.with_trainable((None, None, None))

    @cached_property
    def _digest(self) -> str:
        return digest(self.model)

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, _Fixed)
            and self._digest == other._digest
            and jax.tree.structure(self.model) == jax.tree.structure(other.model)
        )


class Network(Function):
    """Predicts the converged Fock matrix at `level`: that of the MINAO density, plus a learned correction.

    With `loop`, the change in the Coulomb matrix is solved for and not learned: H = F₀ + N + J[D(H) - D₀].
    It is a pytree whose leaves are its trainable `weights` and nothing else, so Optax takes it as it is.
    `charges` lists the total charges of the frames that it was trained on.
    """

    weights: PyTree
    fixed: _Fixed = eqx.field(static=True)
    level: Level = eqx.field(static=True)
    charges: tuple[int, ...] = eqx.field(static=True)
    provenance_json: str = eqx.field(static=True, repr=False)

    def __init__(self, model: Correction, level: Level, charges: tuple[int, ...], provenance: str) -> None:
        model = replace(model, frozen=False)
        self.weights, self.fixed = model.trainable, _Fixed(model)
        self.level, self.charges, self.provenance_json = level, charges, provenance

    @classmethod
    def untrained(
        cls,
        frames: Source,
        level: str | Level,
        *,
        sizes: Sizes | None = None,
        backbone: nnx.Module | None = None,
        loop: bool = True,
        seed: int = 0,
    ) -> "Network":
        """A network for the elements and charges of `frames` whose correction is zero.

        Its scales come from the basis alone, where `train(..., steps=0)` fits them to the frames.
        """
        data, level = as_dataset(frames), choose_level(None, None, level, None, None)
        model = Correction.untrained(
            Layout.for_basis(level.basis, [data]), level.basis, sizes, seed, backbone, loop
        )
        return cls(model, level, tuple(np.unique(data.charges).tolist()), "[]")

    @property
    def model(self) -> Correction:
        """The weights in float32 with their tables, all as leaves, so that new tables compile nothing."""
        return self.fixed.model.with_trainable(jax.tree.map(lambda w: w.astype(np.float32), self.weights))

    @property
    def loop(self) -> bool:
        """Whether it predicts through the Coulomb loop, and not directly."""
        return self.fixed.model.loop

    @property
    def elements(self) -> tuple[int, ...]:
        """The atomic numbers that it knows."""
        return self.fixed.model.layout.elements

    @property
    def provenance(self) -> list[dict[str, Any]]:
        """What each run that trained this network was given and did, oldest first."""
        return json.loads(self.provenance_json)

    def at_level(self, level: Level) -> "Network":
        """The same network on the grid and in the auxiliary basis of `level`, on which N hardly depends."""
        if name_key(level.name) != name_key(self.level.name):
            raise MfjaxError(
                f"The network is for {self.level.name}, and not for {level.name}. Only the grid and the "
                "auxiliary basis can change without training: for another functional, fine-tune it."
            )
        return Network(self.model, level, self.charges, self.provenance_json)

    def __call__(
        self,
        batch: Batch,
        baseline: Baseline | Float[np.ndarray | Array, "*frames size size"],
        neighbours: int | None = None,
    ) -> Float[Array, "*frames size size"]:
        """Fock matrices in hartree, padded as `baseline` is. Pure: it works under `jit`, `grad` and `vmap`.

        A baseline of zeros gives the learned correction alone. `neighbours` bounds the atoms within the
        cutoff of any one atom, and makes the cost linear in size; by default all pairs are visited. A frame
        comes out as NaN if it has more neighbours or orbitals than fit, an element or a charge that the
        network has not seen, atoms on top of each other, or no solution of the loop.
        A baseline does not move with the atoms: for derivatives in their positions, use `from_system`.
        """
        frames, size = batch.numbers.shape[:-1], baseline.shape[-1]
        if baseline.shape[:-2] != frames:
            raise MfjaxError(
                f"The batch has frames of shape {frames} and the baseline {baseline.shape[:-2]}. "
                "Give each frame its own baseline."
            )
        learned = self._learned(batch, size, neighbours)
        if not isinstance(baseline, Baseline):
            if self.loop and (is_traced(baseline) or np.any(np.asarray(baseline))):
                raise MfjaxError(
                    "This network's Coulomb loop needs integrals, which a plain array lacks. Pass "
                    "`net.baseline(data)[rows]` as it is, or for the learned correction alone zeros that "
                    "are not traced."
                )
            return with_its_baseline(learned + baseline, batch.positions, baseline)
        learned = guarded(refuse_frozen, learned, positions=batch.positions, baseline=baseline.fock)
        flat = jax.tree.map(
            lambda leaf: leaf.reshape(-1, *leaf.shape[len(frames) :]),
            (baseline.systems, learned + baseline.fock),
        )
        # A CPU takes the frames in turn: their integrals then stay in its cache, and none waits for another.
        in_turns = on_cpu() and len(flat[1]) > 1
        solved = jax.lax.map(
            lambda frame: completed(self.loop, *frame), flat, batch_size=None if in_turns else 0
        )
        return solved.reshape(learned.shape)

    def from_system(
        self,
        system: dft.System,
        baseline: Float[np.ndarray | Array, "size size"] | None = None,
        *,
        tolerance: float = 1e-8,
    ) -> Float[Array, "size size"]:
        """The same pure prediction for a system, whose `baseline` is `dft.fock(system, system.guess)`.

        With `system.at(positions)`, it has the whole derivative in the positions.
        """
        self.check(system)
        own = dft.Functional.named(self.level.method)
        if not is_traced(system) and not eqx.tree_equal(system.functional, own, typematch=False):
            raise MfjaxError(f"The system has another functional than the network's, {self.level.method}.")
        numbers = system.nuclear_charges.astype(int)
        batch = Batch(numbers[None], BOHR * system.positions[None], system.n_occupied[None])
        h = self._learned(batch, len(system.overlap), None)[0]
        h = jnp.where(
            self.fixed.model.layout.count_orbitals(numbers) == system.orbital_mask.sum(), h, jnp.nan
        )
        baseline = dft.fock(system, system.guess) if baseline is None else baseline
        h = guarded(refuse_frozen, h + baseline, positions=system.positions, baseline=baseline)
        return completed(self.loop, system, h, tolerance)

    def check(self, system: dft.System) -> None:
        """Refuse a system of other elements, charge or basis, unless it is being traced."""
        check_system(system, self.fixed.model, self.charges, self.level.basis)

    def _learned(self, batch: Batch, size: int, neighbours: int | None) -> Float[Array, "*frames size size"]:
        *frames, atoms = batch.numbers.shape
        flat = Batch(
            jnp.reshape(batch.numbers, (-1, atoms)),
            jnp.reshape(batch.positions, (-1, atoms, 3)),
            jnp.ravel(batch.n_occupied),
        )
        padding = Padding(size, max(min(neighbours or atoms, atoms - 1), 1))
        seen = jnp.isin(flat.numbers.sum(axis=1) - 2 * flat.n_occupied, jnp.array(self.charges))
        learned = jnp.where(seen[:, None, None], correction(self.model, flat, padding), jnp.nan)
        return learned.reshape(*frames, size, size)

    def frames(self, data: Dataset) -> PreparedFrames:
        """`data` ready for this network, or a refusal."""
        check_domain(data, self.elements, self.charges)
        check_geometry(data)
        return PreparedFrames(data, self.level, self.model.layout.cutoff)

    def baseline(self, data: Dataset) -> Baseline | Float[np.ndarray, "frames size size"]:
        """The Fock matrices of the frames' MINAO densities, padded with zeros to the largest.

        With the loop they come as a `Baseline`, which brings the frames' integrals along.
        """
        frames = self.frames(data)
        shape = dft.Shape.covering(frames.shapes)
        matrices = np.zeros((len(data), shape.n_orbitals, shape.n_orbitals))
        for frame, _ in frames.stream(range(len(data))):
            n = frame.n_orbitals
            matrices[frame.row, :n, :n] = frame.baseline[:n, :n]
        return Baseline.deferred(matrices, data, self.level, shape) if self.loop else matrices

    def predict(self, mol: gto.Mole, *, refine: int | None = None) -> Float[np.ndarray, "orbitals orbitals"]:
        """The Fock matrix of a PySCF molecule, in hartree and PySCF's orbital order.

        By default one more Fock build checks the network's output and improves it. More follow while an entry
        is over 1 mEh off, and an SCF takes over where they fail. `refine` fixes the number of such builds:
        0 gives the network's own output.
        """
        check_refine(refine)
        with self.predicting(mol) as (system, h, baseline):
            h = h if refine == 0 else refined(system, h, baseline, refine).fock
        if not np.isfinite(h).all():
            raise MfjaxError(no_solution("this molecule", refine))
        return np.array(h[: mol.nao, : mol.nao], float)

    def initial_guess(self, mol: gto.Mole) -> Float[np.ndarray, "orbitals orbitals"]:
        """The predicted density, for `rks.kernel(dm0=...)`; the baseline's if it fills the wrong orbitals."""
        with self.predicting(mol) as (system, h, baseline):
            start = np.asarray(safe_start(without_grids(system), h, baseline))
            return system_spectrum(system, start).density[: mol.nao, : mol.nao].copy()

    @contextmanager
    def predicting(self, mol: gto.Mole) -> Generator[tuple[dft.System, Matrix, Matrix], None, None]:
        """A molecule's system, the network's own H and its baseline, with the settings for more work on them.

        All are padded, to a shape that molecules of about that size share.
        """
        data, layout = frame_of(mol), self.model.layout
        check_domain(data, self.elements, self.charges)
        check_basis(mol, self.level.basis)
        neighbours = 8 * (int(count_neighbours(data, layout.cutoff)[0]) // 8 + 1)
        check_geometry(data)
        with working_precision():
            plain = molecule(data, 0, self.level.basis)
            shape = _SHAPES[self.level].holding(dft.Shape.of(plain, self.level))
            system = dft.System.from_molecule(plain, self.level, shape=shape)
            padding = Padding(shape.n_orbitals, max(min(neighbours, shape.n_atoms - 1), 1))
            with dft.serial_blas():
                baseline = Build.of(system, np.asarray(system.guess)).fock
                h = predicted_fock(
                    self.model, centred_batch(data, [0], shape.n_atoms), padding, baseline, system
                )
                yield system, h, baseline

    def save(self, path: str | Path, *, weights_only: bool = False) -> None:
        """Write everything that `load` needs to one HDF5 file, which replaces `path` only when complete.

        No file holds code, so a network with your own backbone is saved only with `weights_only`.
        """
        write_network(path, Stored(self.model, self.level, self.charges, self.provenance_json), weights_only)

    def plot(self, mol: gto.Mole) -> Any:
        """A Matplotlib figure of the network's own Fock matrix, and of its change from the baseline."""
        from mfjax.hamiltonian.figures import matrix_figure

        with self.predicting(mol) as (_, h, baseline):
            return matrix_figure(*(matrix[: mol.nao, : mol.nao] for matrix in (h, baseline)))

    def __repr__(self) -> str:
        runs = (
            f"  {run['steps']:,} steps, {run['labels']:,} labels, {run['unlabelled']:,} unlabelled frames"
            for run in self.provenance
        )
        form = "" if self.loop else ", in the direct form"
        symbols = ", ".join(chemical_symbols[number] for number in self.elements)
        return "\n".join([f"Network for {symbols} at {self.level}{form}", *runs])
