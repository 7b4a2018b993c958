import jax
import numpy as np
import pytest

from mfjax import Dataset, Level, MfjaxError
from mfjax.data import Labels, Matrices


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frames = Dataset.from_frames(
        [[8, 1, 1], [1, 1], [8, 1]],
        [rng.normal(size=(n, 3)) for n in (3, 2, 2)],
        ids="abc",
        charges=[0, 0, -1],
    )
    labels = Labels.from_array(
        [[1.0, 2.0], [3.0, np.nan], [5.0, 6.0]], ["low", "high"], unit="Eh", costs=[1, 9]
    )
    matrices = Matrices.from_list([np.eye(7), np.array([[1.0, 2.0], [2.0, 3.0]]), None])
    return frames.with_labels("energy", labels).with_hamiltonians(Level.parse("PBE/STO-3G"), matrices)


def test_leaves_are_host_arrays(data):
    leaves = jax.tree.leaves(data)
    assert all(isinstance(leaf, np.ndarray) for leaf in leaves)
    assert {leaf.dtype for leaf in leaves} == {np.dtype("float64"), np.dtype("int64"), np.dtype("bool")}


@pytest.mark.parametrize("rows", [[1, 2], slice(1, None), np.array([False, True, True]), [-2, -1]])
def test_selection_keeps_labels_with_their_frames(data, rows):
    part = data[rows]
    assert part.ids == ("b", "c")
    np.testing.assert_array_equal(part.labels["energy"].values, [[3, np.nan], [5, 6]])
    np.testing.assert_array_equal(part.labels["energy"].costs, [[1, np.nan], [1, 9]])
    np.testing.assert_array_equal(part.hamiltonians["pbe/sto-3g"][0], [[1, 2], [2, 3]])


def test_batches_of_different_frames_share_one_compilation(data):
    traces = []

    @jax.jit
    def total(batch):
        traces.append(None)
        return batch.labels["energy"].sum() + batch.hamiltonians["pbe/sto-3g"].sum()

    assert [total(data.batch([row])) for row in range(3)] == [10, 11, 11]
    assert len(traces) == 1
    assert data.batch(slice(None)).n_occupied.tolist() == [5, 1, 5]


def test_batch_pads_to_the_requested_size_and_never_cuts(data):
    assert data.batch([1], n_atoms=2).numbers.tolist() == [[1, 1]]
    assert data.batch([0], n_atoms=4, n_orbitals=9).hamiltonians["pbe/sto-3g"].shape == (1, 9, 9)
    with pytest.raises(MfjaxError, match="3 atoms"):
        data.batch([0], n_atoms=2)
    with pytest.raises(MfjaxError, match="7 orbitals"):
        data.batch([0], n_orbitals=2)


def test_units_convert(data):
    np.testing.assert_allclose(
        data.labels["energy"].to("kcal/mol").values[0], [627.5095, 1255.019], rtol=1e-6
    )
    with pytest.raises(MfjaxError, match="Cannot convert hartree to debye"):
        data.labels["energy"].to("Debye")


def test_one_name_cannot_stand_for_two_levels_of_theory(data):
    assert data.level("PBE/sto3g") == Level("pbe", "sto-3g", 3, "def2-universal-jkfit")
    with pytest.raises(MfjaxError, match=r"grid level 3.*grid level 1"):
        data.with_hamiltonians(Level.parse("pbe/sto3g", grid_level=1), data.hamiltonians["pbe/sto-3g"])


@pytest.mark.parametrize(
    ("numbers", "positions", "ids", "message"),
    [
        ([[1, 1]], [np.zeros((3, 3))], None, "2 atoms but positions"),
        ([[0, 1]], [np.zeros((2, 3))], None, "no element"),
        ([[1]], [np.full((1, 3), np.nan)], None, "finite"),
        ([1], np.zeros((2, 1, 3)), ["x", "x"], "'x' is repeated"),
    ],
)
def test_malformed_frames_are_refused(numbers, positions, ids, message):
    with pytest.raises(MfjaxError, match=message):
        Dataset.from_frames(numbers, positions, ids=ids)
