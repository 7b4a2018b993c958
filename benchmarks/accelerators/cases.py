"""Programs for an accelerator, with their integrals and their values on the CPU, in one file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from ase.build import molecule as g2_molecule

from mfjax import Dataset, Level, dft, hamiltonian
from mfjax.data import Batch
from mfjax.dft.boundary.meanfield import molecule
from mfjax.hamiltonian.equivariant.correction import Correction, Padding, correction
from mfjax.hamiltonian.equivariant.layers import Sizes
from mfjax.hamiltonian.equivariant.layout import Layout
from mfjax.hamiltonian.losses import distance
from mfjax.hamiltonian.training.optimiser import State, initial_state, update
from mfjax.runtime.devices import sized_for


def step(
    paper: bool, model: Correction, state: State, batch: Batch, system: dft.System, h: jax.Array
) -> jax.Array:
    """One update, reduced to the gradient and the sum of the new weights. Any matrix serves as a label."""

    def loss(weights: object) -> jax.Array:
        learned = correction(model.with_trainable(weights), batch, Padding(len(h), 8))
        if paper:
            return hamiltonian.self_consistency_loss(h + learned[0], system)
        return jax.vmap(distance, (0, None))(learned - h[None], jnp.array(len(h)))[0].mean()

    gradient = jax.grad(loss)(state.weights)
    total = sum(leaf.sum() for leaf in jax.tree.leaves(update(state, [gradient], np.float32(1e-3)).weights))
    # Muon magnifies rounding, so the gradient is what is compared. The sum only keeps the update alive.
    return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(gradient)]) + 1e-20 * total


def cases() -> dict[str, tuple[Callable, tuple, float]]:
    """Each function, its arguments and its tolerance."""
    atoms = g2_molecule("CH3CH2OH")
    data = Dataset.from_frames(atoms.numbers, [atoms.positions])
    mol, found = molecule(data, 0, "def2-svp"), {}
    for method in ("pbe", "b3lyp"):
        system = dft.System.from_molecule(mol, Level.parse(f"{method}/def2-svp"))
        found[f"Fock build, {method}"] = dft.fock, (system, system.guess), 1e-10
    system = dft.System.from_molecule(mol, Level.parse("pbe/def2-svp", grid_level=1), mixed_precision=True)
    model = Correction.untrained(Layout.for_basis("def2-svp", [data]), "def2-svp", Sizes(), seed=0)
    random = np.random.default_rng(0)
    weights = jax.tree.map(lambda w: w + np.float32(random.normal(0, 0.01, w.shape)), model.trainable)
    h = dft.fock(system, system.guess)
    for name, count in (("replay or label step", 2), ("step of the paper's loss", 1)):
        arguments = model, initial_state(weights), data.batch([0] * count), system, h
        found[name] = partial(step, count == 1), arguments, 1e-3
    return found


def prepare(path: Path, platform: str) -> None:
    # Chunks are sized by the backend, and the CPU computes its values with the same ones.
    with sized_for(platform):
        found = cases()
        stored = {"names": list(found)}
        for name, (function, arguments, tolerance) in found.items():
            leaves, structure = jax.tree.flatten(arguments)
            flat = jax.jit(lambda *leaves, f=function, s=structure: f(*jax.tree.unflatten(s, leaves)))
            leaves = [np.asarray(leaf) for leaf in leaves]
            program = np.frombuffer(
                jax.export.export(flat, platforms=[platform])(*leaves).serialize(), np.uint8
            )
            parts = {"program": program, "expected": flat(*leaves), "tolerance": tolerance}
            stored |= {f"{name}/{key}": value for key, value in (parts | dict(enumerate(leaves))).items()}
    np.savez_compressed(path, **stored)
