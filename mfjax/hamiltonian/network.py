"""A network with what it was trained for: the object that users hold."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from ase.data import chemical_symbols
from jaxtyping import Array, Float
from pyscf import gto

from mfjax import dft
from mfjax.data import Batch, Dataset, Level
from mfjax.data.geometry import check_geometry
from mfjax.dft.boundary.meanfield import mean_field, molecule
from mfjax.dft.eigenproblem.spectrum import Spectrum, safe_start
from mfjax.disk.files import create_file, open_file
from mfjax.errors import MfjaxError
from mfjax.hamiltonian.equivariant.correction import Correction, Molecules, Padding, correction
from mfjax.hamiltonian.equivariant.layers import Sizes
from mfjax.hamiltonian.equivariant.layout import Layout
from mfjax.hamiltonian.inputs.checks import check_basis, check_domain, count_neighbours, frame_of
from mfjax.hamiltonian.inputs.prepared import Matrix, PreparedFrames, padded_frame
from mfjax.runtime.pytrees import Function

FORMAT_VERSION = 1


class Network(Function):
    """Predicts the converged Fock matrix at `level`: that of the MINAO density, plus a learned correction.

    It is a pytree. `charges` lists the total charges of the frames that it was trained on.
    """

    model: Correction
    level: Level = eqx.field(static=True)
    charges: tuple[int, ...] = eqx.field(static=True)
    provenance_json: str = eqx.field(static=True, repr=False)

    @property
    def elements(self) -> tuple[int, ...]:
        """The atomic numbers that it knows."""
        return self.model.layout.elements

    @property
    def provenance(self) -> list[dict[str, Any]]:
        """What each run that trained this network was given and did, oldest first."""
        return json.loads(self.provenance_json)

    def __call__(
        self,
        batch: Batch,
        baseline: Float[np.ndarray | Array, "*frames size size"],
        neighbours: int | None = None,
    ) -> Float[Array, "*frames size size"]:
        """Fock matrices in hartree, padded as `baseline` is. Pure: it works under `jit`, `grad` and `vmap`.

        A baseline of zeros gives the learned correction alone. `neighbours` bounds the atoms within the
        cutoff of any one atom, and makes the cost linear in size; by default all pairs are visited. A frame
        comes out as NaN if it has more neighbours or orbitals than fit, an element or a charge that the
        network has not seen, or atoms on top of each other.
        """
        *frames, atoms = batch.numbers.shape
        if baseline.shape[:-2] != tuple(frames):
            raise MfjaxError(
                f"The batch has frames of shape {tuple(frames)} and the baseline {baseline.shape[:-2]}. "
                "Give each frame its own baseline."
            )
        extra = [(0, 0), (0, int(atoms < 2))]
        molecules = Molecules(
            jnp.pad(jnp.reshape(batch.numbers, (-1, atoms)), extra),
            jnp.pad(jnp.reshape(batch.positions, (-1, atoms, 3)), [*extra, (0, 0)]),
            jnp.ravel(batch.n_occupied),
        )
        padding = Padding(baseline.shape[-1], max(min(neighbours or atoms, atoms - 1), 1))
        seen = jnp.isin(molecules.numbers.sum(axis=1) - 2 * molecules.n_occupied, jnp.array(self.charges))
        learned = jnp.where(seen[:, None, None], correction(self.model, molecules, padding), jnp.nan)
        return learned.reshape(*frames, *baseline.shape[-2:]) + baseline

    def frames(self, data: Dataset) -> PreparedFrames:
        """`data` ready for this network, or a refusal."""
        check_domain(data, self.elements, self.charges)
        check_geometry(data)
        return PreparedFrames(data, self.level, self.model.layout.cutoff)

    def baseline(self, data: Dataset) -> Float[np.ndarray, "frames size size"]:
        """The Fock matrices of the frames' MINAO densities, padded with zeros to the largest."""
        frames = self.frames(data)
        size = frames.n_orbitals.max()
        matrices = np.zeros((len(data), size, size))
        for frame in frames.stream(range(len(data))):
            n = frame.n_orbitals
            matrices[frame.row, :n, :n] = frame.baseline[:n, :n]
        return matrices

    def predict(self, mol: gto.Mole) -> Float[np.ndarray, "orbitals orbitals"]:
        """The Fock matrix of a PySCF molecule, in hartree and PySCF's orbital order.

        Little is compiled for a new molecule: PySCF builds the baseline, and sizes are rounded up.
        """
        return self._with_baseline(mol)[0]

    def initial_guess(self, mol: gto.Mole) -> Float[np.ndarray, "orbitals orbitals"]:
        """The predicted density, for `rks.kernel(dm0=...)`; the baseline's if it fills the wrong orbitals."""
        space = mol.intor("int1e_ovlp"), int(mol.nelectron) // 2
        return Spectrum.solve(safe_start(*self._with_baseline(mol), *space), *space).density

    def _with_baseline(self, mol: gto.Mole) -> tuple[Matrix, Matrix]:
        data, layout = frame_of(mol), self.model.layout
        check_domain(data, self.elements, self.charges)
        check_basis(mol, self.level.basis)
        atoms = 4 * (mol.natm // 4 + 1) if mol.natm % 4 else mol.natm
        neighbours = 8 * (int(count_neighbours(data, layout.cutoff)[0]) // 8 + 1)
        check_geometry(data)
        padding = Padding(atoms * len(layout.slots), min(neighbours, atoms - 1))
        learned = np.asarray(correction(self.model, padded_frame(data, 0, atoms), padding))[0]
        plain = molecule(data, 0, self.level.basis)
        baseline = np.asarray(mean_field(plain, self.level).get_fock(dm=dft.minao_density(plain)))
        return baseline + learned[: mol.nao, : mol.nao], baseline

    def save(self, path: str | Path) -> None:
        """Write everything that `load` needs to one HDF5 file, which replaces `path` only when complete."""
        model = self.model
        with create_file(path, "network", FORMAT_VERSION) as file:
            file.attrs.update(
                level=json.dumps(asdict(self.level)),
                layout=json.dumps(asdict(model.layout)),
                sizes=json.dumps(model.sizes._asdict()),
                charges=json.dumps(self.charges),
            )
            file["provenance"] = self.provenance_json
            for name, values in _arrays(model).items():
                file.create_dataset(name, data=np.asarray(values), fletcher32=True)

    def plot(self, mol: gto.Mole) -> Any:
        """A Matplotlib figure of the molecule's predicted Fock matrix, and of the learned part of it."""
        from mfjax.hamiltonian.figures import matrix_figure

        return matrix_figure(*self._with_baseline(mol))

    def __repr__(self) -> str:
        runs = (
            f"  {run['steps']:,} steps, {run['labels']:,} labels, {run['unlabelled']:,} unlabelled frames"
            for run in self.provenance
        )
        symbols = ", ".join(chemical_symbols[number] for number in self.elements)
        return "\n".join([f"Network for {symbols} at {self.level}", *runs])


def load(path: str | Path) -> Network:
    """Read a network that `Network.save` wrote."""
    with open_file(path, "network", FORMAT_VERSION) as opened:
        file: Any = opened
        level, layout, sizes, charges = (
            json.loads(file.attrs[name]) for name in ("level", "layout", "sizes", "charges")
        )
        exponents = tuple(tuple(map(tuple, atom)) for atom in layout["exponents"])
        layout = Layout(tuple(layout["elements"]), exponents, layout["cutoff"])
        blank = Correction.untrained(layout, level["basis"], Sizes(**sizes), seed=0)
        blank = blank.with_adapter(seed=0) if "adapter" in file else blank
        stored = {name: file[name][()] for name in _arrays(blank)}
        provenance = file["provenance"].asstr()[()]
    for name, values in _arrays(blank).items():
        if stored[name].shape != values.shape or not np.isfinite(stored[name]).all():
            raise MfjaxError(f"{path} is damaged in {name}. Restore it from a copy, or train it again.")
    model = jax.tree.unflatten(jax.tree.structure(blank), jax.device_put(list(stored.values())))
    return Network(model, Level(**level), tuple(charges), provenance)


def _arrays(model: Correction) -> dict[str, Array]:
    """A model's arrays by their names in a file, in the order of its leaves."""
    return {
        "/".join(jax.tree_util.keystr((key,), simple=True) for key in path[:2]): leaf
        for path, leaf in jax.tree.leaves_with_path(model)
    }
