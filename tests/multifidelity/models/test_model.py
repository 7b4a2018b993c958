import json
from dataclasses import replace

import numpy as np
import pytest

import mfjax
from mfjax import Dataset, Labels, Level, MfjaxError
from mfjax import multifidelity as mf

FIXED = {"descriptor": "bag-of-bonds", "length_scale": 50.0, "ridge": 1e-9}
MANY = ["H2O", "NH3", "H2CO", "CH4", "HCN", "CH3OH", "C2H4", "H2O2", "N2H4", "C2H2"]


@pytest.fixture(scope="module")
def delta(train):
    return mf.fit(train, "mf-delta", **FIXED)


@pytest.fixture(scope="module")
def broad(sample):
    return mf.fit(sample(MANY, (120, 60, 30)), descriptor="bag-of-bonds", kernel="matern")


def reordered(data, order):
    return Dataset.from_frames(data.numbers[:, order], data.positions[:, order])


def test_predictions_keep_frame_order_across_chunks(model, queries):
    rows = np.random.default_rng(0).integers(len(queries), size=2100)
    np.testing.assert_allclose(model.predict(queries[rows]), model.predict(queries)[rows], atol=1e-7, rtol=0)
    assert model.predict(queries[:0]).shape == (0,)


def test_the_default_ignores_atom_order(model, queries):
    formaldehyde = queries[2::3]
    np.testing.assert_allclose(
        model.predict(reordered(formaldehyde, [3, 1, 2, 0])), model.predict(formaldehyde), atol=1e-7, rtol=0
    )


def test_the_unsorted_matrix_refuses_another_atom_order(sample):
    data = sample(["CH3OH"], (40, 20, 10))
    model = mf.fit(data, **FIXED | {"descriptor": "coulomb"})
    # The first order moves an element. The second swaps the hydroxyl hydrogen with a methyl one.
    for order in ([1, 0, 2, 3, 4, 5], [0, 1, 3, 2, 4, 5]):
        with pytest.raises(MfjaxError, match="does not have its atoms in the order"):
            model.predict(reordered(data, order))


def test_queries_unlike_the_training_frames_are_refused(model, queries, sample):
    stretched = queries[2:3].positions.copy()
    stretched[0, 0] *= 5
    for data, message in [
        (sample(["HF"], (1, 1, 1)), "element that the model has not seen"),
        (sample(["H2CCO"], (1, 1, 1)), "not among the model's molecules"),
        (replace(queries, charges=queries.charges + 1), "charge 1.*another charge"),
        (replace(queries, spins=queries.spins + 2), "2 unpaired electrons.*another charge or spin"),
        (replace(queries, positions=queries.positions / 0.529177), "not bohr"),
        (replace(queries[2:3], positions=stretched), "times as far"),
    ]:
        with pytest.raises(MfjaxError, match=f"{message}.*--extrapolate"):
            model.predict(data)
        assert np.isfinite(model.predict(data, extrapolate=True)).all()


def test_a_new_and_larger_molecule_gets_its_atoms_offsets(broad, queries, sample, mae):
    ethane = sample(["C2H6"], (3, 3, 3))
    assert mae(broad, ethane) < 0.1
    mixed = sample(["H2O", "C2H6"], (2, 2, 2))
    assert broad.predict(mixed)[0] == pytest.approx(broad.predict(mixed[0])[0], abs=1e-7)
    with pytest.raises(MfjaxError, match="far larger"):
        broad.predict(sample(["C6H6"], (1, 1, 1)))
    with pytest.raises(MfjaxError, match="another charge"):
        broad.predict(replace(ethane, charges=ethane.charges - 2))


@pytest.mark.parametrize("names", [["H2O", "HCl"], [*MANY, "HCl"]])
@pytest.mark.parametrize("method", ["krr", "mfml", "cokriging"])
def test_an_element_without_target_labels_is_refused_for_total_energies(names, method, sample, relabel):
    data = sample(names, (110, 66, 44))
    chlorine, values = (data.numbers == 17).any(axis=1), data.labels["energy"].values.copy()
    values[chlorine, 2] = np.nan
    model = mf.fit(relabel(data, values), method, **FIXED)
    assert np.isfinite(model.predict(data[~chlorine])).all()
    with pytest.raises(MfjaxError, match=r"do not determine the offset|not among the model's molecules"):
        model.predict(data[chlorine])


def test_the_baseline_is_converted_to_the_models_unit(delta, model, queries):
    assert (delta.baseline, delta.property_name, delta.unit) == ("low", "energy", "hartree")
    assert model.baseline is None
    in_ev = queries.with_labels("energy", queries.labels["energy"].at(["low"]).to("eV"))
    np.testing.assert_allclose(delta.predict(in_ev), delta.predict(queries), atol=1e-9, rtol=0)


def test_faulty_baselines_are_refused(delta, queries, relabel):
    values, fifth = queries.labels["energy"].values, np.arange(len(queries))[:, None] == 5
    for data, message in [
        (queries.without_labels(), "energy at low is needed"),
        (relabel(queries, np.where(fifth, np.nan, values)), "Frame 5 lacks"),
        (relabel(queries, np.where(fifth, 0, values)), "Frame 5 has 0"),
        (relabel(queries, values * 27.2114), "Check that job and the unit"),
    ]:
        with pytest.raises(MfjaxError, match=message):
            delta.predict(data)


def test_a_baseline_on_another_grid_is_refused_after_loading(train, queries, tmp_path):
    def at_grid(data, grid_level):
        labels = Labels.from_array(data.labels["energy"].values[:, ::2], ["pbe/sto-3g", "high"])
        return data.with_labels("energy", labels, [Level.parse("pbe/sto-3g", grid_level=grid_level)])

    mf.fit(at_grid(train, 3), "delta", **FIXED).save(tmp_path / "m.h5")
    with pytest.raises(MfjaxError, match="grid level 1"):
        mf.load(tmp_path / "m.h5").predict(at_grid(queries, 1))


def test_a_baseline_of_another_definition_is_refused(train, queries):
    def defined(data, text):
        return data.with_labels("energy", replace(data.labels["energy"], definition=text))

    model = mf.fit(defined(train, "energy by TDA"), "delta", **FIXED)
    assert np.isfinite(model.predict(queries)).all()
    with pytest.raises(MfjaxError, match="by TDDFT, but the training labels the energy by TDA"):
        model.predict(defined(queries, "energy by TDDFT"))


def test_a_saved_model_is_the_same_model(model, delta, queries, tmp_path):
    for original in (model, delta):
        original.save(tmp_path / "m.h5")
        loaded = mf.load(tmp_path / "m.h5")
        np.testing.assert_array_equal(*(m.predict(queries, return_std=True) for m in (loaded, original)))
        assert (loaded.record, repr(loaded)) == (original.record, repr(original))


def test_a_dataset_is_not_a_model(train, tmp_path):
    mfjax.write(train, tmp_path / "data.h5")
    with pytest.raises(MfjaxError, match="is an mfjax dataset"):
        mf.load(tmp_path / "data.h5")


@pytest.mark.parametrize("name", [name for name in mf.DESCRIPTORS if name != "combined"])
def test_format_1_files_give_their_recorded_answers(name, stored):
    """mfjax 0.1.0 wrote the files and gave the answers, so they also pin each descriptor and kernel.

    One is a Δ model, and one was trained on forces.
    """
    water = Dataset.from_frames([[8, 1, 1]], [[[0, 0, 0.1], [0, 0.8, -0.5], [0, -0.75, -0.45]]])
    water = water.with_labels("energy", Labels.from_array([[-75.09]], ["low"]))
    folder = stored / "kernel_models_format_1"
    answers = json.loads((folder / "answers.json").read_text())
    found = mf.load(folder / f"{name}.h5").predict(water, return_std=True)
    np.testing.assert_allclose(np.ravel(found), answers[name], atol=1e-8, rtol=0)


def test_the_summary(delta):
    for text in [
        "energy at high (hartree)",
        "CH2O, H2O, H3N",
        "mid 48",
        "2,328.0 CPU seconds",
        "length scale 50",
        f"{delta.error:.3g}",
        "value at low",
    ]:
        assert text in repr(delta)
