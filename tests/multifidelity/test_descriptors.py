import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ase.build import molecule
from jax.test_util import check_grads
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from mfjax import Dataset, MfjaxError
from mfjax import multifidelity as mf


def ethanol(padding=0):
    atoms = molecule("CH3CH2OH")
    atoms.rattle(0.05, seed=1)
    return np.pad(atoms.numbers, (0, padding)), np.pad(atoms.positions, [(0, padding), (0, 0)])


@pytest.mark.parametrize(("sort", "sorting"), [(False, "unsorted"), (True, "row-norm")])
def test_coulomb_matrix_equals_qmllib(sort, sorting):
    oracle = pytest.importorskip("qmllib.representations")
    expected = oracle.generate_coulomb_matrix(*ethanol(), size=12, sorting=sorting)
    np.testing.assert_allclose(mf.coulomb_matrix(*ethanol(padding=3), sort=sort), expected, rtol=1e-13)


def test_bag_of_bonds_of_water():
    data = Dataset.from_frames([[1, 8, 1]], [[[2, 0, 0], [0, 0, 0], [0, 1, 0]]])
    features = mf.DESCRIPTORS["bag-of-bonds"].covering(data).describe(data)
    np.testing.assert_allclose(features, [[5**-0.5, 8, 4, 0]])


def test_bag_of_bonds_gives_nan_for_a_frame_without_room():
    water = Dataset.from_frames([[1, 8, 1]], [np.eye(3)])
    assert np.isnan(mf.DESCRIPTORS["bag-of-bonds"].covering(water)(jnp.array([1, 8, 8]), jnp.eye(3))).all()


@pytest.mark.parametrize("name", mf.DESCRIPTORS)
def test_symmetries_and_padding(name):
    numbers, positions = ethanol()
    order = np.random.default_rng(0).permutation(9)
    mirrored = -Rotation.from_rotvec([1, 2, 3]).apply(positions) + 5
    data = Dataset.from_frames(
        [numbers, numbers, numbers[order], [8, 1, 1]], [positions, mirrored, positions[order], np.eye(3)]
    )
    kind, larger = mf.DESCRIPTORS[name], molecule("C5H5N")
    features = kind.covering(data).describe(data)
    np.testing.assert_allclose(features[1], features[0], rtol=1e-12)
    assert np.allclose(features[2], features[0], rtol=1e-12) != kind.reads_atom_order
    wider = kind.covering(data, Dataset.from_frames([larger.numbers], [larger.positions])).describe(data)
    assert wider.shape[1] > features.shape[1]
    np.testing.assert_allclose(pdist(wider), pdist(features), atol=1e-12)


@pytest.mark.parametrize("name", mf.DESCRIPTORS)
def test_gradient_with_padded_atoms(name):
    numbers, positions = ethanol(padding=2)
    descriptor = mf.DESCRIPTORS[name]((1, 6, 8), (7, 2, 2), 11)
    check_grads(jax.jit(lambda r: descriptor(jnp.asarray(numbers), r)), (positions,), order=1, eps=1e-6)


def test_atoms_in_one_place_are_refused():
    data = Dataset.from_frames([1, 8, 1], [np.eye(3), np.zeros((3, 3))])
    with pytest.raises(MfjaxError, match="Frame 1 has two atoms in one place"):
        mf.DESCRIPTORS["bag-of-bonds"].covering(data).describe(data)
