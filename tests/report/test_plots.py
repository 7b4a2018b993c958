"""Each `.plot()` draws the object's own numbers, and shows itself in a notebook."""

import numpy as np
import pytest

import mfjax
from mfjax import MfjaxError, hamiltonian
from mfjax import multifidelity as mf
from mfjax.data import Labels

FIXED = {"descriptor": "coulomb", "length_scale": 30.0, "ridge": 1e-8}


@pytest.fixture(scope="module")
def train():
    data = mfjax.example("multifidelity_train")
    return data.without_labels().with_labels("energy", data.labels["energy"])


def test_a_dataset_shows_its_levels_or_its_distances(train):
    figure = train.plot()
    assert [len(axes.lines[0].get_xdata()) for axes in figure.axes] == [48] * 4
    assert figure._repr_png_().startswith(b"\x89PNG")
    water = mfjax.example("water")[:10]
    assert [sum(bar.get_height() for bar in d.plot().axes[0].patches) for d in (water, water.bare())] == [
        10,
        30,
    ]
    assert "no fault found" in repr(mfjax.inspect(train)[0])


def test_a_lone_level_of_several_formulas_is_drawn_less_its_offsets(train):
    totals = train.labels["energy"].values[:, 0]
    bars = train.with_labels("energy", Labels.from_array(totals[:, None], ["hf"])).plot().axes[0].patches
    assert sum(bar.get_width() for bar in bars) < 0.01 * np.ptp(totals)


def test_a_model_shows_its_labels_and_its_errors(train):
    model, test = mf.fit(train, sizes=(96, 48, 24, 24, 12), **FIXED), mfjax.example("multifidelity_test")
    parity, counts = model.plot().axes
    assert [bar.get_width() for bar in counts.patches] == [96, 48, 24, 24, 12]
    labels, predictions = parity.lines[1].get_data()
    assert len(labels) == 12 and 0.5 < np.abs(predictions - labels).mean() / model.error < 2
    errors = model.predict(test) - test.labels["energy"].values[:, -1]
    np.testing.assert_allclose(np.sort(model.plot(test).axes[0].lines[0].get_ydata()), np.sort(errors))
    with pytest.raises(MfjaxError, match="no labels"):
        model.plot(test.bare())


def test_a_study_shows_sizes_or_costs(train):
    study = mf.curves(train, methods="krr,mfml", sizes=[6, 12], draws=1, **FIXED)
    assert [list(line.get_xdata()) for line in study.plot().axes[0].lines] == [[6, 12]] * 2
    costs = study.summary().query("method == 'krr'")["cost"] / 60
    np.testing.assert_allclose(study.plot(predictions=10).axes[0].lines[0].get_xdata(), costs)


def test_a_history_shows_what_was_recorded():
    records = [{"seconds": 1.0, "validation": 90.0}, {"seconds": 2.0, "label_error": 5.0, "validation": 9.0}]
    history = hamiltonian.History("hf/sto-3g", 2, 2, 2.0, 1, 1, 0, 0, {}, records)
    assert [list(line.get_ydata()) for line in history.plot().axes[0].lines] == [[5], [90, 9]]
