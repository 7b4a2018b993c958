from dataclasses import replace

import jax
import numpy as np
import pytest
from ase import Atoms, units
from ase.md.verlet import VelocityVerlet

from mfjax import Dataset, MfjaxError
from mfjax import multifidelity as mf

FIXED = {"kernel": "gaussian", "length_scale": 0.5, "ridge": 1e-10}


@pytest.fixture(scope="module")
def water(sample):
    return mf.fit(sample(["H2O"], (60, 30, 15)), **FIXED)


@pytest.fixture(scope="module")
def truth(sample):
    return sample(["H2O"], (8, 8, 8), seed=1, forces=(8, 8, 8))


@pytest.mark.parametrize("name", ["model", "water"])
def test_forces_match_finite_differences_in_any_order_of_the_atoms(name, request, queries):
    model = request.getfixturevalue(name)
    frames = queries[:3] if name == "model" else queries[:9:3]
    step = np.random.default_rng(0).normal(0, 1e-3, frames.positions.shape)
    ahead, behind = (
        model.predict(replace(frames, positions=frames.positions + sign * step)) for sign in (1, -1)
    )
    forces = model.forces(frames)
    assert np.abs(ahead - behind).min() > 1e-6
    np.testing.assert_allclose(2 * (forces * step).sum(axis=(1, 2)), behind - ahead, rtol=1e-3)

    turned = Dataset.from_frames([[1, 1, 8]], frames.positions[:1, [2, 1, 0]])
    potential = model.potential(turned)
    value, slope = jax.jit(jax.value_and_grad(potential))(turned.positions[0])
    assert value == pytest.approx(model.predict(frames)[0], abs=1e-7)
    np.testing.assert_allclose(-slope[::-1], forces[0, :3], atol=1e-6)


def test_dynamics_conserves_energy(water, truth):
    atoms = Atoms(*truth.frame(0), calculator=mf.Calculator(water))
    assert atoms.get_potential_energy() == pytest.approx(water.predict(truth[0])[0] * units.Hartree, abs=1e-5)
    atoms.set_positions(0.3 * (atoms.positions - truth.positions[1]) + truth.positions[1])
    dynamics, energies = VelocityVerlet(atoms, 0.1 * units.fs), []
    for _ in dynamics.irun(40):
        energies.append([atoms.get_total_energy(), atoms.get_kinetic_energy()])
    total, kinetic = np.ptp(energies, axis=0)
    assert total < 2e-3 * kinetic


def test_the_calculator_reads_atoms_as_files_are_read(water, truth):
    def energy(**options):
        return Atoms(*truth.frame(0), calculator=mf.Calculator(water), **options).get_potential_energy()

    assert energy(cell=[12] * 3, pbc=True) == energy()
    for state in ({"magmoms": [2, 0, 0]}, {"info": {"spin": 2}}, {"info": {"total_charge": 1}}):
        with pytest.raises(MfjaxError, match="another charge or spin"):
            energy(**state)
    with pytest.raises(MfjaxError, match="periodic images"):
        energy(cell=[3] * 3, pbc=True)


def test_what_has_no_forces_is_refused(water, train, truth):
    atoms = Atoms(*truth.frame(0), calculator=mf.Calculator(water))
    atoms.positions *= 1.89
    with pytest.raises(MfjaxError, match="not bohr"):
        atoms.get_forces()
    with pytest.raises(MfjaxError, match="no Δ method"):
        mf.fit(train[::3], "delta", **FIXED).forces(truth)
    with pytest.raises(MfjaxError, match="unit is not stated"):
        mf.Calculator(replace(water, record=replace(water.record, unit=None)))


@pytest.mark.parametrize("forces", [(12, 6, 3), (12, 0, 0), (0, 0, 3)])
def test_force_labels_help_at_any_level(forces, sample, truth, tmp_path):
    def miss(model):
        return np.abs(model.forces(truth) - truth.labels["energy"].forces[:, -1]).mean()

    sizes = forces if all(forces) else (max(forces),) * 3
    mf.fit(sample(["H2O"], sizes, forces=forces), **FIXED).save(tmp_path / "m.h5")
    model = mf.load(tmp_path / "m.h5")
    assert f"{sum(forces)} with forces" in repr(model)
    assert miss(model) < 0.8 * miss(mf.fit(sample(["H2O"], sizes), **FIXED))


@pytest.mark.slow
def test_a_model_of_forces_reproduces_them_with_the_local_descriptor(sample):
    data = sample(["H2O"], (5, 5, 5), forces=(5, 5, 5))
    model = mf.fit(data, "krr", descriptor="local", length_scale=1.0, ridge=1e-12)
    np.testing.assert_allclose(model.forces(data), data.labels["energy"].forces[:, -1], atol=1e-5)
    with pytest.raises(MfjaxError, match="no slope at zero"):
        mf.fit(data, kernel="laplacian")


@pytest.mark.parametrize("method", ["krr", "mfml"])
def test_the_force_error_is_that_of_refits_without_each_frame(method, sample, tmp_path):
    data = sample(["H2O"], (7, 7, 7), forces=(7, 7, 7))
    options = FIXED | {"ridge": 1e-8}
    mf.fit(data, method, **options).save(tmp_path / "m.h5")
    model = mf.load(tmp_path / "m.h5")
    refits = [
        mf.fit(data[np.arange(7) != row], method, **options).forces(data[row], extrapolate=True)[0]
        for row in range(7)
    ]
    # The refits have offsets of their own.
    expected = np.abs(refits - data.labels["energy"].forces[:, -1]).mean()
    assert model.force_error == pytest.approx(expected, rel=0.05)
    assert f"force error {model.force_error:.3g} hartree per Å" in repr(model)


def test_no_force_error_is_claimed_without_forces_at_the_target(water, sample):
    model = mf.fit(sample(["H2O"], (12, 12, 12), forces=(12, 0, 0)), **FIXED)
    assert np.isnan([water.force_error, model.force_error]).all()
    assert "force error not measured" in repr(model) and "force error" not in repr(water)


def test_a_potential_takes_atoms_and_is_a_function_to_jit(water, truth):
    atoms = Atoms(*truth.frame(0))
    potential = water.potential(atoms)
    assert jax.jit(potential)(atoms.positions) == pytest.approx(water.predict(atoms)[0], abs=1e-7)
    with pytest.raises(MfjaxError, match="has 3 atoms"):
        potential(atoms.positions[:2])


def test_the_calculator_takes_energies_by_any_name_and_nothing_else(water):
    def renamed(**fields):
        return replace(water, record=replace(water.record, **fields))

    for name in ("U0", "atomization", "E", "total_energy", "S1_energy", "homogeneous"):
        mf.Calculator(renamed(property_name=name, levels=("gapw", "Hartree-Fock", name)))
    mf.Calculator(renamed(definition="total energy of the predicted density"))
    for fields in (
        {"property_name": "excitation_1"},
        {"property_name": "predicted:lumo"},
        *({"levels": ("low", "mid", key)} for key in ("HomoLumoGap", "S1", "Eexc", "egap", "EHOMO")),
        {"definition": "vertical excitation energy of singlet 1 by TDA"},
    ):
        with pytest.raises(MfjaxError, match=r"needs a potential energy.*check_names=False"):
            mf.Calculator(renamed(**fields))
        mf.Calculator(renamed(**fields), check_names=False)
    with pytest.raises(MfjaxError, match="in debye, and ASE needs a potential energy"):
        mf.Calculator(renamed(unit="debye"), check_names=False)


def test_extrapolation_is_advised_only_where_it_helps(water, model, sample, truth):
    other = sample(["H2O2"], (12, 12, 12))
    with pytest.raises(MfjaxError, match="or fit with the default descriptor and then pass --extrapolate"):
        water.predict(other)
    with pytest.raises(MfjaxError, match="remove this one, or pass --extrapolate"):
        model.predict(other)
    assert np.isfinite(model.predict(other, extrapolate=True)).all()
    with pytest.raises(MfjaxError, match=r"remove this one, or fit without a validation set\.$"):
        mf.fit(truth, "o-mfml", validation=sample(["H2O2"], (12, 12, 12)))
