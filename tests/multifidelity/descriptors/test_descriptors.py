import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ase.build import molecule
from jax.test_util import check_grads
from scipy.spatial.distance import cdist, pdist
from scipy.spatial.transform import Rotation

from mfjax import Dataset, MfjaxError
from mfjax import multifidelity as mf
from mfjax.multifidelity.descriptors import descriptor_for, name_of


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


def test_slatm_equals_qmllib():
    oracle = pytest.importorskip("qmllib.representations")
    shapes = [molecule(name) for name in ("CH3CH2OH", "C2H2", "CH3Cl", "H")]
    shapes[0].positions[0] += 3.0  # past the cutoff from some atoms
    data = Dataset.from_frames([a.numbers for a in shapes], [a.positions for a in shapes])
    slatm = mf.DESCRIPTORS["slatm"].covering(data)
    theirs = {min(tuple(t), tuple(t[::-1])) for t in oracle.get_slatm_mbtypes([a.numbers for a in shapes])}
    assert theirs == set(slatm.terms)
    expected = [oracle.generate_slatm(a.numbers, a.positions, list(map(list, slatm.terms))) for a in shapes]
    np.testing.assert_allclose(slatm.describe(data), expected, rtol=1e-9, atol=1e-12)


def gram(descriptor, data):
    features = descriptor.describe(data)
    return np.asarray(jax.jit(lambda k, x: k.matrix(x, x))(descriptor.kernel(mf.Gaussian(1.0)), features))


def test_the_local_kernel_is_a_sum_over_like_atoms_in_any_order(sample):
    numbers, positions = ethanol()
    order, mixed = np.random.default_rng(0).permutation(9), sample(["NH3", "CH3Cl", "H"], (60, 1, 1))
    frames = [
        (numbers, positions),
        (numbers[order], -Rotation.from_rotvec([1, 2, 3]).apply(positions)[order]),
    ]
    data = Dataset.from_frames(*zip(*frames, *map(mixed.frame, range(60)), strict=True))
    local = mf.DESCRIPTORS["local"].covering(data)
    atoms = local.describe(data).reshape(len(data) * 9, -1)
    alike = (atoms[:, :1] == atoms[:, 0]) & (atoms[:, :1] > 0)
    expected = (
        (alike * np.exp(-cdist(atoms, atoms, "sqeuclidean") / 2)).reshape(62, 9, 62, 9).sum(axis=(1, 3))
    )
    np.testing.assert_allclose(gram(local, data), expected, rtol=1e-11)
    np.testing.assert_allclose(expected[0], expected[1], rtol=1e-11)


def test_local_features_fade_smoothly_and_tell_all_elements_apart():
    local = jax.jit(mf.DESCRIPTORS["local"](elements=(1,), counts=(2,), n_atoms=2))
    near, far = (local(jnp.array([1, 1]), jnp.eye(2, 3) * r / 2**0.5) for r in (4.499, 4.501))
    assert 0 < np.abs(near - far).max() < 1e-7
    seen = [local(jnp.array([1, z]), jnp.eye(2, 3)).reshape(2, -1)[0] for z in range(1, 119)]
    assert pdist(seen).min() > 1e-3


@pytest.mark.parametrize(("name", "count"), [("CH3CH2OH", 12), ("C6H6", 12), ("HCN", 1)])
def test_inverse_distances_ignore_the_order_of_the_atoms(name, count):
    atoms = molecule(name)
    atoms.rattle(0.03, seed=1)
    orders = [np.random.default_rng(seed).permutation(len(atoms)) for seed in range(4)]
    positions = [*(atoms.positions[order] for order in orders), molecule(name).positions]
    data = Dataset.from_frames([*(atoms.numbers[order] for order in orders), atoms.numbers], positions)
    descriptor = descriptor_for(None, data, one_kernel=True)
    assert len(descriptor.kernel(mf.Gaussian(1.0)).permutations) == count
    matrix = gram(descriptor, data)
    np.testing.assert_allclose(matrix[:4], np.tile(matrix[0], (4, 1)), rtol=1e-12)
    assert abs(matrix[0, 4] - matrix[0, 0]) > 1e-5


@pytest.mark.parametrize("names", [["CH3CH2OH", "CH3OCH3"], ["C2H6"], ["H2O", "NH3"], ["H2O", "SH2"], ["H"]])
def test_isomers_mixtures_and_many_symmetries_get_the_local_descriptor(names, sample):
    assert name_of(descriptor_for(None, sample(names, (4, 1, 1)), one_kernel=True)) == "local"


@pytest.mark.parametrize("name", list(mf.DESCRIPTORS)[3:])
def test_symmetries_and_padding(name):
    numbers, positions = ethanol()
    order = np.random.default_rng(0).permutation(9)
    mirrored = -Rotation.from_rotvec([1, 2, 3]).apply(positions) + 5
    data = Dataset.from_frames(
        [numbers, numbers, numbers[order], [8, 1, 1]], [positions, mirrored, positions[order], np.eye(3)]
    )
    kind, larger = mf.DESCRIPTORS[name], molecule("C5H5N")
    features = kind.covering(data).describe(data)
    np.testing.assert_allclose(features[1], features[0], rtol=1e-9, atol=1e-12)
    assert np.allclose(features[2], features[0], rtol=1e-9) != kind().reads_atom_order(data)
    wider = kind.covering(data, Dataset.from_frames([larger.numbers], [larger.positions])).describe(data)
    assert wider.shape[1] > features.shape[1]
    np.testing.assert_allclose(pdist(wider), pdist(features), atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name for name in mf.DESCRIPTORS if name not in ("inverse-distances", "combined")]
)
def test_gradient_with_padded_atoms(name):
    numbers, positions = ethanol(padding=2)
    descriptor = mf.DESCRIPTORS[name](elements=(1, 6, 8), counts=(7, 2, 2), n_atoms=11)
    check_grads(jax.jit(lambda r: descriptor(jnp.asarray(numbers), r)), (positions,), order=1, eps=1e-6)


def test_atoms_in_one_place_are_refused():
    data = Dataset.from_frames([1, 8, 1], [np.eye(3), np.zeros((3, 3))])
    with pytest.raises(MfjaxError, match="Frame 1 has two atoms in one place"):
        mf.DESCRIPTORS["bag-of-bonds"].covering(data).describe(data)
