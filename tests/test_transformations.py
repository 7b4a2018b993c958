"""`jit`, `grad` and `vmap` compose in every order on every pure public function."""

from dataclasses import replace
from functools import cached_property, reduce
from itertools import permutations

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ase.build import molecule

import mfjax
from mfjax import dft, hamiltonian
from mfjax import multifidelity as mf

RANDOM = np.random.default_rng(0)
POSITIONS, MOTION = molecule("H2O").positions, RANDOM.normal(size=(3, 3))
FEATURES, LABELS = RANDOM.normal(size=(12, 2)), RANDOM.normal(size=(12, 2))


class Subjects:
    """What the functions are called on. Hydrogen fluoride has degenerate orbitals."""

    def __init__(self, stored):
        self.stored = stored

    @cached_property
    def system(self):
        frame = mfjax.Dataset.from_frames([9, 1], [[[0, 0, 0], [0, 0, 0.92]]])
        level = mfjax.Level.parse(".2*hf + slater/sto-3g", grid_level=0)
        return dft.System.from_molecule(dft.molecule(frame, 0, level.basis), level)

    @cached_property
    def start(self):
        return dft.fock(self.system, self.system.guess)

    def h(self, t):
        return self.start + t * self.system.position_integrals.sum(axis=0) / 10

    def density(self, t):
        return self.system.guess + t * self.system.overlap / 10

    def scf(self, t):
        solution = dft.scf(dft.in_field(self.system, t * jnp.array([0, 0, 0.1])), gradient_tolerance=1e-11)
        return solution.energy, solution.fock, solution.density, solution.gap

    def moved(self, t):
        system = self.system.at(self.system.positions + t * MOTION[:2] / 10)
        return dft.fock(system, system.guess)

    def eigh(self, t):
        energies, orbitals = dft.eigh(self.h(t), self.system.overlap)
        return orbitals @ jnp.diag(jnp.tanh(energies)) @ orbitals.T

    @cached_property
    def frames(self):
        positions = POSITIONS + 0.05 * np.random.default_rng(1).normal(size=(12, 3, 3))
        bonds = np.linalg.norm(positions[:, 1:] - positions[:, :1], axis=2).sum(axis=1, keepdims=True)
        labels = mfjax.Labels.from_array(bonds, ["toy"])
        return mfjax.Dataset.from_frames([8, 1, 1], positions).with_labels("energy", labels)

    @cached_property
    def potential(self):
        return mf.fit(self.frames, length_scale=0.5, ridge=1e-6).potential(self.frames[0])

    @cached_property
    def predictor(self):
        return mf.solve(mf.Matern(2.0), FEATURES, LABELS, (12, 6), 1e-3)

    @cached_property
    def net(self):
        return hamiltonian.load(self.stored / "network_format_1.h5")

    def prediction(self, t):
        batch = mfjax.Dataset.from_frames([9, 9], [[[0, 0, 0], [0.5, 0.7, 1.1]]]).batch(0)
        moved = replace(batch, positions=batch.positions + t * MOTION[None, :2] / 10)
        return jax.jit(self.net)(moved, np.zeros((1, 28, 28)))


# Each gives arrays that depend on the number t.
FUNCTIONS = {
    "dft.energy": lambda of, t: dft.energy(of.system, of.density(t)),
    "dft.fock": lambda of, t: dft.fock(of.system, of.density(t)),
    "dft.fock_from_orbitals": lambda of, t: dft.fock_from_orbitals(of.system, of.density(t)[:, :5] / 2),
    "dft.fock_from_hamiltonian": lambda of, t: dft.fock_from_hamiltonian(of.system, of.h(t)),
    "dft.coulomb_loop": lambda of, t: dft.coulomb_loop(of.system, of.h(t), of.density(t / 2)),
    "dft.density_matrix": lambda of, t: dft.density_matrix(of.h(t), of.system.overlap, 5),
    "dft.eigh": Subjects.eigh,
    "dft.matrix_function": lambda of, t: dft.matrix_function(jnp.tanh, of.h(t), of.system.overlap),
    "dft.dipole": lambda of, t: dft.dipole(of.system, of.density(t)),
    "dft.populations": lambda of, t: dft.populations(of.system, of.density(t)),
    "dft.in_field": lambda of, t: dft.in_field(of.system, t * jnp.ones(3)).core,
    "dft.scf": Subjects.scf,
    "dft.System.at": Subjects.moved,
    "dft.forces": lambda of, t: dft.forces(of.system, of.h(t)),
    "dft.Functional": lambda of, t: jax.jit(of.system.functional)(jnp.array([0.5, 1.0]) + t),
    "hamiltonian.self_consistency_residual": lambda of, t: hamiltonian.self_consistency_residual(
        of.h(t), of.system
    ),
    "hamiltonian.self_consistency_loss": lambda of, t: hamiltonian.self_consistency_loss(of.h(t), of.system),
    "hamiltonian.label_loss": lambda of, t: hamiltonian.label_loss(of.h(t), of.h(-1.0), of.system),
    "hamiltonian.Network": Subjects.prediction,
    "mf.coulomb_matrix": lambda of, t: mf.coulomb_matrix(np.array([8, 1, 1]), POSITIONS + t * MOTION / 10),
    "mf.Gaussian": lambda of, t: jax.jit(mf.Gaussian(2 + t))(FEATURES[0], FEATURES[1]),
    "mf.Matern": lambda of, t: jax.jit(mf.Matern(2 + t))(FEATURES[0], FEATURES[1]),
    "mf.Laplacian": lambda of, t: jax.jit(mf.Laplacian(2 + t))(FEATURES[0], FEATURES[1]),
    "mf.solve": lambda of, t: (
        mf.solve(mf.Matern(2 + t), FEATURES, LABELS, (12, 6), 1e-3, method="cokriging").weights
    ),
    "mf.Predictor": lambda of, t: jax.jit(of.predictor)(FEATURES[:2] + t / 10 + 0.1),
    "mf.Potential": lambda of, t: jax.jit(of.potential)(POSITIONS + t * MOTION / 10),
}


@pytest.fixture(scope="module")
def subjects(stored):
    return Subjects(stored)


def test_the_table_has_every_public_function_that_is_not_part_of_a_shell():
    shells = {
        "dft": "Shape Solution System few_shapes mean_field minao_density molecule prefetch serial_blas",
        "hamiltonian": "Baseline Calculator Graph History Observables ReplayTerm Setup Sizes Term "
        "evaluate load mean_field observables predict predicted_name pretrained "
        "remove_checkpoint screen train",
        "mf": "Calculator Descriptor Kernel Model Plan Radial Study curves fit load plan",
    }
    for prefix, part in {"dft": dft, "hamiltonian": hamiltonian, "mf": mf}.items():
        pure = {name for name in part.__all__ if callable(getattr(part, name))} - set(shells[prefix].split())
        assert {f"{prefix}.{name}" for name in pure} <= FUNCTIONS.keys()


def summed_grad(function):
    """The gradient of each output in its own input, whether or not they are batched."""
    return jax.grad(lambda t: function(t).sum())


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_order_gives_the_finite_difference(name, subjects):
    def scalar(t):
        arrays = jax.tree.leaves(FUNCTIONS[name](subjects, t))
        return sum(jnp.vdot(np.cos(np.arange(x.size)), x.ravel()) for x in arrays)

    # The network works in float32.
    points, (step, tolerance) = np.array([0.0, 0.3]), (3e-2, 1e-2) if "Network" in name else (1e-4, 1e-5)
    expected = np.array([(scalar(t + step) - scalar(t - step)) / (2 * step) for t in points])
    assert np.abs(expected).min() > 1e-6
    for order in permutations([jax.jit, summed_grad, jax.vmap]):
        composed = reduce(lambda function, transform: transform(function), order, scalar)
        np.testing.assert_allclose(composed(points), expected, rtol=tolerance, err_msg=str(order))
    if name != "dft.eigh":  # a custom VJP has no forward mode
        np.testing.assert_allclose(jax.jit(jax.vmap(jax.jacfwd(scalar)))(points), expected, rtol=tolerance)
