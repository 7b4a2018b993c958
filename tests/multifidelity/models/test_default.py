"""The default descriptor, whose kernel is a sum, with forces and in dynamics."""

import pickle
from dataclasses import replace

import h5py
import jax
import numpy as np
import pytest
from ase import Atoms, units
from ase.build import molecule

import mfjax
from mfjax import Dataset, MfjaxError
from mfjax import multifidelity as mf


@pytest.fixture(scope="module")
def data(sample):
    return sample(["H2CO"], (24, 12, 8), forces=(24, 12, 8))


@pytest.fixture(scope="module")
def fitted(data):
    return mf.fit(data)


@pytest.fixture(scope="module")
def truth(sample):
    return sample(["H2CO"], (8, 8, 8), seed=1, forces=(8, 8, 8))


def force_error(model, truth):
    return np.abs(model.forces(truth) - truth.labels["energy"].forces[:, -1]).mean()


def pulled(frame, distance):
    """Formaldehyde with its last hydrogen moved along its bond."""
    atoms = Atoms(*frame.frame(0))
    atoms.set_distance(1, 3, distance, fix=0)
    return atoms


def test_it_learns_forces_and_knows_its_error(fitted, truth):
    assert (fitted.descriptor, fitted.kernel) == ("combined", "sum") and np.isnan(fitted.length_scale)
    assert force_error(fitted, truth) < 0.01 * np.abs(truth.labels["energy"].forces[:, -1]).mean()
    assert 0.2 < fitted.force_error / force_error(fitted, truth) < 10


def test_the_potential_is_the_prediction_in_any_order_and_orientation(fitted, truth):
    turn, order = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0], [3, 1, 0, 2]
    moved = Dataset.from_frames(truth.numbers[:, order], truth.positions[:, order] @ turn + 1)
    values = jax.jit(fitted.potential(moved[0]))(moved.positions)
    np.testing.assert_allclose(values, fitted.predict(truth), atol=1e-7, rtol=0)
    np.testing.assert_allclose(fitted.forces(moved), fitted.forces(truth)[:, order] @ turn, atol=1e-7)
    step = np.random.default_rng(0).normal(0, 1e-3, truth.positions.shape)
    ahead, behind = (fitted.predict(replace(truth, positions=truth.positions + s * step)) for s in (1, -1))
    np.testing.assert_allclose(2 * (fitted.forces(truth) * step).sum(axis=(1, 2)), behind - ahead, atol=2e-7)


@pytest.mark.slow
def test_noisy_energies_do_not_spoil_the_forces(fitted, data, truth):
    labels = data.labels["energy"]
    noise = np.random.default_rng(0).normal(0, 1e-4, (len(data), 1))
    noisy = mf.fit(data.with_labels("energy", replace(labels, values=labels.values + noise)))
    assert force_error(noisy, truth) < 2 * force_error(fitted, truth)


def test_a_broken_bond_is_described_with_a_wide_error_bar(fitted, truth):
    usual = fitted.predict(truth, return_std=True)[1]
    for distance in (2.0, 6.0):
        value, std = fitted.predict(pulled(truth, distance), return_std=True)
        assert np.isfinite(value) and std > 30 * usual.max()


def test_an_isomer_is_described_only_on_request(fitted, truth):
    hydroxycarbene = Atoms("OCHH", [[0, 0, 0], [1.31, 0, 0], [-0.3, 0.92, 0], [1.55, -1.08, 0]])
    with pytest.raises(MfjaxError, match=r"other bonds than the model's molecule: .*H\d.*--extrapolate"):
        fitted.predict(hydroxycarbene)
    std = fitted.predict(hydroxycarbene, return_std=True, extrapolate=True)[1]
    assert std > 30 * fitted.predict(truth, return_std=True)[1].max()


def test_the_calculator_names_the_atoms_that_leave_its_data(fitted, truth):
    atoms = Atoms(*truth.frame(0), calculator=mf.Calculator(fitted))
    forces = atoms.get_forces()
    for distance, fault in ((1.7, "has broken"), (0.55, "are too close")):
        atoms.positions = pulled(truth, distance).positions
        with pytest.raises(MfjaxError, match=rf"{fault}.* [CH][13], is {distance:.2f} Å away"):
            atoms.get_forces()
    atoms.positions = truth.positions[0]
    np.testing.assert_allclose(atoms.get_forces(), forces)
    atoms.info["charge"], atoms.positions = 2, truth.positions[1]
    with pytest.raises(MfjaxError, match="another charge or spin"):
        atoms.get_forces()


def test_the_calculators_steps_compile_nothing_and_give_the_deviation(fitted, truth, compilations):
    atoms = Atoms(*truth.frame(0), calculator=mf.Calculator(fitted))
    atoms.calc.get_property("std", atoms)
    expected = np.array(fitted.predict(truth, return_std=True)) * units.Hartree
    with compilations() as seen:
        for positions, (energy, std) in zip(truth.positions, expected.T, strict=True):
            atoms.positions = positions
            assert atoms.get_potential_energy() == pytest.approx(energy, abs=1e-5)
            assert atoms.calc.get_property("std", atoms) == pytest.approx(std, rel=0.05)
    assert not seen
    sent = pickle.loads(pickle.dumps(atoms))
    sent.positions = truth.positions[0]
    assert sent.get_potential_energy() == pytest.approx(expected[0, 0], abs=1e-5)
    assert repr(jax.tree.map(lambda leaf: leaf, atoms.calc.model)) == repr(fitted)


def test_bonds_come_and_go_smoothly_among_mixed_molecules(model, queries):
    """A step of the calculator crosses the length at which a pair stops being a bond."""
    atoms, energies, slopes = pulled(queries[2], 1.3), [], []
    atoms.calc = mf.Calculator(model, extrapolate=True)
    for distance in (lengths := np.linspace(1.3, 1.7, 201)):
        atoms.set_distance(1, 3, distance, fix=0)
        energies.append(atoms.get_potential_energy())
        slopes.append(-atoms.get_forces()[3] @ atoms.get_distance(1, 3, vector=True) / distance)
    assert energies[-1] == pytest.approx(model.predict(atoms, extrapolate=True)[0] * units.Hartree, abs=1e-5)
    np.testing.assert_allclose(
        np.gradient(energies, lengths)[1:-1], slopes[1:-1], atol=2e-3 * np.abs(slopes).max()
    )


def test_its_file_gives_the_same_answers(fitted, truth, tmp_path):
    fitted.save(tmp_path / "m.h5")
    with h5py.File(tmp_path / "m.h5") as file:
        assert file.attrs["format_version"] == 4
    again = mf.load(tmp_path / "m.h5")
    assert repr(again) == repr(fitted)
    np.testing.assert_allclose(again.predict(truth, return_std=True), fitted.predict(truth, return_std=True))


@pytest.mark.slow
def test_inducing_points_learn_from_the_forces_of_all_frames(sample, truth):
    data = sample(["H2CO"], (40, 40, 40), forces=(40, 40, 40))
    induced, few = mf.fit(data, "krr", inducing=70), mf.fit(data[:10], "krr")
    assert induced.approximation_error > 0
    assert force_error(induced, truth) < force_error(few, truth)


def test_a_single_kernel_needs_a_single_descriptor(data):
    with pytest.raises(MfjaxError, match="tunes a sum of kernels"):
        mf.fit(data, descriptor="combined", kernel="matern")
    assert mf.fit(data, kernel="gaussian", length_scale=0.5, ridge=1e-10).descriptor == "inverse-distances"


def test_a_study_learns_and_scores_forces_as_a_fit_does(data, truth):
    options = {"kernel": "gaussian", "length_scale": 0.5, "ridge": 1e-8}
    table = mf.curves(data, truth, sizes=[[24, 12, 8]], methods="krr,mfml,delta", draws=1, **options).table
    row = table[(table["method"] == "mfml") & (table["baseline"] == "low")].iloc[0]
    model = mf.fit(data, "mfml", **options)
    assert row["force_mae"] == pytest.approx(force_error(model, truth), rel=1e-3)
    assert row["mae"] == pytest.approx(
        np.abs(model.predict(truth) - truth.labels["energy"].values[:, -1]).mean(), rel=1e-2
    )
    assert table["force_mae"].notna().all() and row["cost"] == 24 + 120 + 800


@pytest.mark.slow
def test_a_study_says_when_it_leaves_forces_out(sample, truth):
    study = mf.curves(sample(["H2CO"], (24, 12, 8), forces=(24, 0, 0)), truth, methods="mfml", draws=1)
    assert "so the models learn from none" in " ".join(study.notes)
    assert study.table["force_mae"].notna().all()


def test_a_plan_reads_the_forces(fitted, data):
    plan = mf.plan(data, budget=500)
    assert plan.with_forces == ("low", "mid", "high") and plan.force_error == fitted.force_error
    assert plan.expected_force_error < plan.force_error and "That of the forces" in repr(plan)


def test_predictions_become_labels(fitted, truth, tmp_path):
    mfjax.write(fitted.label(truth), tmp_path / "out.extxyz")
    found = mfjax.read(tmp_path / "out.extxyz", levels="energy", unit="hartree", forces=True).labels["energy"]
    np.testing.assert_allclose(found.values[:, 0], fitted.predict(truth), atol=1e-9, rtol=0)
    np.testing.assert_allclose(found.forces[:, 0], fitted.forces(truth), atol=1e-8)


def test_a_torn_bond_keeps_the_molecule_beside_atoms_with_room_for_more():
    atoms = molecule("CH3CHO")
    descriptor = mf.DESCRIPTORS["combined"].covering(mfjax.read(atoms))
    atoms.set_distance(3, 4, 3.0, fix=0)
    assert not descriptor.strangers(mfjax.read(atoms)).any()


@pytest.mark.slow
def test_a_component_that_only_a_query_has_adds_nothing(sample):
    train, query = sample(["H2O"], (9, 9, 9), forces=(9, 9, 9)), sample(["H2O2"], (1, 1, 1))
    descriptor = mf.DESCRIPTORS["combined"].covering(train, query)
    model = mf.fit(train, "krr", descriptor=descriptor)
    value, std = model.predict(query, return_std=True, extrapolate=True)
    assert np.isfinite(value) and std > 0
    assert np.isfinite(model.forces(query, extrapolate=True)).all()
