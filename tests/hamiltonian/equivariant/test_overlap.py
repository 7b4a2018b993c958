import jax
import numpy as np
import pytest
import scipy.linalg
from ase.build import molecule as g2_molecule

from mfjax import Dataset
from mfjax.dft.boundary.meanfield import molecule
from mfjax.hamiltonian.equivariant.graph import Graph
from mfjax.hamiltonian.equivariant.layout import Layout
from mfjax.hamiltonian.equivariant.overlap import Overlaps, damped


@pytest.mark.parametrize(("basis", "tolerance"), [("def2-svp", 5e-3), ("6-31+g*", 1e-2)])
def test_the_overlap_is_pyscfs_for_every_element_up_to_argon(basis, tolerance):
    """The atoms lie on a spiral. The diffuse functions of alkali metals reach beyond the longest cutoff."""
    numbers, turns = np.array([*range(1, 19), 1]), np.arange(19)
    positions = np.column_stack([np.cos(turns), np.sin(turns), 0.9 * turns])
    data = Dataset.from_frames([numbers], [positions])
    layout, expected = Layout.for_basis(basis, [data]), molecule(data, 0, basis).intor("int1e_ovlp")

    @jax.jit
    def overlap(table, numbers, positions):
        graph = Graph.from_frame(layout, numbers, positions, numbers.sum() // 2, 18)
        return table.matrix(layout, graph, len(expected) + 2)

    found = overlap(
        Overlaps.tabulate(layout, basis), np.pad(numbers, (0, 1)), np.pad(positions, [(0, 1), (0, 0)])
    )
    np.testing.assert_allclose(found, np.pad(expected, (0, 2)), atol=tolerance)
    assert np.abs(found[:-2, :-2] - expected).mean() < 1e-4


def test_damping_keeps_noise_from_the_energies_of_a_nearly_dependent_basis():
    atoms = g2_molecule("C6H6")
    mol = molecule(Dataset.from_frames([atoms.numbers], [atoms.positions]), 0, "6-31+g")
    overlap, noise = mol.intor("int1e_ovlp"), 1e-4 * np.random.default_rng(0).standard_normal((mol.nao,) * 2)
    noise += noise.T
    kept = np.asarray(jax.jit(damped)(noise, overlap))
    norms, vectors = scipy.linalg.eigh(overlap)
    raw, calm = (np.abs((matrix @ vectors * vectors).sum(axis=0) / norms).max() for matrix in (noise, kept))
    assert raw > 1
    assert calm < 0.02
    assert np.linalg.norm(kept) > 0.8 * np.linalg.norm(noise)
