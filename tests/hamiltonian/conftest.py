"""Compilation is most of these tests' time, so they share few shapes and train at Hartree-Fock."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from ase.build import molecule as g2_molecule

from mfjax import Dataset, Level, Matrices, hamiltonian
from mfjax.dft.boundary.meanfield import mean_field, molecule
from mfjax.hamiltonian.equivariant.correction import Correction
from mfjax.hamiltonian.equivariant.layers import Sizes
from mfjax.hamiltonian.equivariant.layout import Layout


@pytest.fixture(scope="session")
def level():
    return Level.parse("hf/sto-3g")


@pytest.fixture(scope="session")
def shaken():
    """Makes frames around the G2 geometries of the named molecules, which take turns."""

    def make(names, count, seed):
        rng = np.random.default_rng(seed)
        atoms = [g2_molecule(names[row % len(names)]) for row in range(count)]
        positions = [a.positions + 0.03 * rng.standard_normal(a.positions.shape) for a in atoms]
        return Dataset.from_frames([a.numbers for a in atoms], positions)

    return make


@pytest.fixture(scope="session")
def with_labels(level):
    """Adds PySCF's converged Fock matrices."""

    def add(data):
        solvers = [mean_field(molecule(data, row, level.basis), level) for row in range(len(data))]
        matrices = [solver.run(conv_tol=1e-11).get_fock() for solver in solvers]
        return data.with_hamiltonians(level, Matrices.from_list(matrices))

    return add


@pytest.fixture(scope="session")
def water(shaken, with_labels):
    """24 labelled frames. The last four are never trained on."""
    return with_labels(shaken(["H2O"], 24, seed=0))


@pytest.fixture(scope="session")
def supervised(water):
    """A network trained on labels, and its history."""
    return hamiltonian.train(water[:20], steps=150)


@pytest.fixture(scope="session")
def tiny():
    """Sizes for the runs whose accuracy is not the point."""
    return Sizes(depth=1, channels=4, width=8)


@pytest.fixture(scope="session")
def random_network():
    """Makes a small network with an adapter, in which no weight, offset or scale is zero or shared."""

    def make(level, data, sizes=Sizes(depth=2, channels=4, width=8)):  # noqa: B008
        layout, rng = Layout.for_basis(level.basis, [data]), np.random.default_rng(0)
        model = Correction.untrained(layout, level.basis, sizes, seed=0).with_adapter(seed=1)

        def disturbed(leaf):
            return jax.device_put(np.float32(np.asarray(leaf) + 0.2 * rng.standard_normal(leaf.shape)))

        model = replace(jax.tree.map(disturbed, model), overlaps=model.overlaps)
        return hamiltonian.Network(model, level, (0,), "[]")

    return make
