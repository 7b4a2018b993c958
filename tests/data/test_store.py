import h5py
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mfjax
from mfjax import MfjaxError
from mfjax.data import Dataset, Labels, Level, Matrices
from mfjax.disk.files import create_file, replacing

names = st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1, max_size=8)


@st.composite
def datasets(draw):
    ids = draw(st.lists(names, min_size=1, max_size=5, unique=True))
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    sizes = rng.integers(1, 6, len(ids))
    data = Dataset.from_frames(
        [rng.integers(1, 19, n) for n in sizes],
        [rng.normal(size=(n, 3)) for n in sizes],
        ids=ids,
        charges=rng.integers(-1, 2, len(ids)),
    )
    for name in draw(st.lists(names, max_size=2, unique=True)):
        levels = draw(st.lists(names, min_size=1, max_size=3, unique=True))
        values = np.where(rng.random((len(ids), len(levels))) < 0.3, np.nan, rng.normal(size=len(levels)))
        unit = draw(st.sampled_from([None, "eV", "Å³"]))
        data = data.with_labels(
            name, Labels.from_array(values, levels, unit=unit, costs=rng.random(values.shape))
        )
    if draw(st.booleans()):
        halves = [rng.normal(size=(n, n)) if rng.random() < 0.7 else None for n in sizes]
        matrices = Matrices.from_list([None if m is None else m + m.T for m in halves], costs=1.5)
        data = data.with_hamiltonians(Level.parse("pbe/6-31g(d,p)", grid_level=1), matrices)
    return data


def assert_same(left, right):
    assert jax.tree.structure(left) == jax.tree.structure(right)
    jax.tree.map(np.testing.assert_array_equal, left, right)


def water(matrix):
    data = Dataset.from_frames([8, 1, 1], [[[0, 0, 0], [0, 0.76, 0.59], [0, -0.76, 0.59]]])
    return data.with_hamiltonians(Level.parse("hf/sto-3g"), Matrices.from_list([matrix]))


@given(datasets())
def test_round_trip(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("store") / "data.h5"
    mfjax.write(data, path)
    assert_same(mfjax.read(path), data)


def test_a_reordered_subset_keeps_its_own_matrices(tmp_path):
    data = Dataset.from_frames([2], np.zeros((3, 1, 3)))
    matrices = Matrices.from_list([np.eye(2), None, 3 * np.eye(3)])
    mfjax.write(data.with_hamiltonians(Level.parse("hf/sto-3g"), matrices)[[2, 0]], tmp_path / "part.h5")
    stored = mfjax.read(tmp_path / "part.h5").hamiltonians["hf/sto-3g"]
    np.testing.assert_array_equal(stored[0], 3 * np.eye(3))
    np.testing.assert_array_equal(stored[1], np.eye(2))


def test_matrices_stay_on_disk_and_outlive_the_replacement_of_their_file(tmp_path):
    path = tmp_path / "data.h5"
    mfjax.write(water(np.eye(7)), path)
    matrices = mfjax.read(path).hamiltonians["hf/sto-3g"]
    assert isinstance(matrices.values, np.memmap)
    mfjax.write(water(2 * np.eye(7)), path)
    np.testing.assert_array_equal(matrices[0], np.eye(7))


def test_format_1_opens_whole(stored):
    data = mfjax.read(stored / "dataset_v1.h5")
    assert data.ids == ("water", "007")
    assert data.numbers.tolist() == [[8, 1, 1], [8, 1, 0]]
    assert (data.charges.tolist(), data.spins.tolist()) == ([0, -1], [0, 0])
    assert data.positions[1, 1, 2] == 0.97
    energy = data.labels["energy"]
    assert (energy.levels, energy.unit, energy.definition) == (("hf/sto-3g", "mine"), "hartree", "total")
    np.testing.assert_array_equal(energy.values, [[-74.5, -76.25], [-74.0, np.nan]])
    np.testing.assert_array_equal(energy.costs, [[0.5, 8.0], [0.25, np.nan]])
    assert data.theory == (Level("hf", "sto-3g", None, "def2-universal-jkfit"),)
    np.testing.assert_array_equal(data.hamiltonians["hf/sto-3g"][1], [[1.0, 2.0], [2.0, 3.0]])
    np.testing.assert_array_equal(data.hamiltonians["hf/sto-3g"].costs, [np.nan, 0.25])


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("kept.txt", "old")]


def test_a_file_of_another_kind_is_not_replaced(tmp_path):
    mfjax.write(water(np.eye(7)), tmp_path / "data.h5")
    with (
        pytest.raises(MfjaxError, match="holds an mfjax dataset"),
        create_file(tmp_path / "data.h5", "network", 1),
    ):
        pass


def test_wrong_files_are_refused_by_name(tmp_path):
    mfjax.write(water(np.eye(7)), tmp_path / "whole.h5")
    (tmp_path / "cut.h5").write_bytes((tmp_path / "whole.h5").read_bytes()[:-100])
    h5py.File(tmp_path / "foreign.h5", "w").close()
    for name, kind, version in [("newer", "dataset", 99), ("net", "network", 1), ("hollow", "dataset", 1)]:
        with create_file(tmp_path / f"{name}.h5", kind, version):
            pass
    causes = {
        "cut": "truncated",
        "foreign": "another program",
        "newer": "Upgrade mfjax",
        "net": "an mfjax network",
        "hollow": "damaged",
        "absent": "not a file",
    }
    for name, cause in causes.items():
        with pytest.raises(MfjaxError, match=f"{name}.h5 .*{cause}"):
            mfjax.read(tmp_path / f"{name}.h5")


def test_stored_labels_are_chosen_by_any_spelling_and_converted(tmp_path):
    labels = Labels.from_array([[1.0, 2.0]], ["hf/def2-svp", "hf/6-31g(d,p)"], unit="hartree")
    mfjax.write(
        water(np.eye(7)).with_labels("energy", labels).with_labels("gap", labels), tmp_path / "data.h5"
    )
    data = mfjax.read(tmp_path / "data.h5", levels="HF/6-31G(d,p), hf/def2SVP", property="gap", unit="ev")
    assert list(data.labels) == ["gap"]
    np.testing.assert_allclose(data.labels["gap"].values, [[54.422772, 27.211386]], rtol=1e-7)
