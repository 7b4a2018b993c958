"""Predictions check themselves: a strange query costs time, not truth."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from ase.build import molecule as g2_molecule

from mfjax import Dataset, Level, MfjaxError, dft, hamiltonian
from mfjax.dft.boundary.meanfield import mean_field, molecule
from mfjax.hamiltonian.inputs import refinement


@pytest.fixture
def net(supervised):
    return supervised[0]


def test_each_build_cuts_the_error_and_a_familiar_frame_needs_one(net, water, monkeypatch):
    monkeypatch.setattr(refinement, "TOLERANCE", 3e-3)  # this network has trained only briefly
    mol, label = molecule(water, 20, "sto-3g"), water.hamiltonians[net.level.name][20]
    found = [hamiltonian.observables(net, mol, refine=count) for count in (0, 1, 2, None)]
    errors = [np.abs(each.fock - label).mean() for each in found]
    assert errors[0] > 1.5 * errors[1] > 2.25 * errors[2] and errors[3] == errors[1]
    assert [each.builds for each in found] == [2, 2, 3, 2]
    assert len({each.residual for each in found}) == 1
    np.testing.assert_array_equal(net.predict(mol), found[3].fock)
    solver = mean_field(mol, net.level)
    own, refined = (solver.energy_tot(each.density) for each in found[:2])
    assert abs(found[1].energy - refined) < abs(own - refined)


@pytest.mark.parametrize(("stretch", "gain"), [(1.2, 1.5), (1.2, 100), (1.4, 3)])
def test_an_unfamiliar_frame_gets_more_rounds_or_an_scf(net, water, stretch, gain, monkeypatch):
    scf, calls = dft.scf, []
    monkeypatch.setattr(dft, "scf", lambda *given, **limits: calls.append(1) or scf(*given, **limits))
    monkeypatch.setattr(refinement, "_LEAST_GAIN", gain)
    mol = molecule(Dataset.from_frames([8, 1, 1], [stretch * water.positions[20]]), 0, "sto-3g")
    true, found = mean_field(mol, net.level).run(conv_tol=1e-11), hamiltonian.observables(net, mol)
    assert np.abs(net.predict(mol, refine=0) - true.get_fock()).max() > refinement.TOLERANCE
    assert found.builds > 2 and bool(calls) == (gain > 2)
    np.testing.assert_allclose(found.fock, true.get_fock(), atol=2e-5 if calls else refinement.TOLERANCE)
    assert found.energy == pytest.approx(true.e_tot, abs=1e-8 if calls else 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("loop", [True, False])
def test_ozone_from_a_water_network_is_right(loop, shaken, tiny):
    level = Level.parse("pbe/6-31g", grid_level=1)
    frames = shaken(["H2O"], 12, seed=0)
    net = hamiltonian.train(unlabelled=frames, level=level, steps=60, sizes=tiny, loop=loop)[0]
    ozone = g2_molecule("O3")
    data = Dataset.from_frames(ozone.numbers, [ozone.positions])
    mol = molecule(data, 0, level.basis)
    true = mean_field(mol, level).run(conv_tol=1e-11)
    gap = true.mo_energy[12] - true.mo_energy[11]
    assert abs(hamiltonian.observables(net, mol, refine=0).gap - gap) > 1e-3
    found = hamiltonian.observables(net, mol)
    assert found.gap == pytest.approx(gap, abs=1e-4) and found.energy == pytest.approx(true.e_tot, abs=1e-6)
    assert hamiltonian.predict(net, data).labels["predicted:gap"].values[0, 0] == pytest.approx(gap, abs=1e-4)


def test_a_frame_with_no_solution_is_a_named_gap_or_a_refusal(net, water, monkeypatch):
    monkeypatch.setattr(refinement, "TOLERANCE", 3e-3)
    monkeypatch.setattr(dft, "scf", partial(dft.scf, max_cycles=1))
    positions = [water.positions[20], 1.4 * water.positions[20]]
    data = Dataset.from_frames([8, 1, 1], positions, ids=["near", "far"])
    with pytest.warns(UserWarning, match="frame far is far off, and no SCF converged"):
        predicted = hamiltonian.predict(net, data)
    assert predicted.hamiltonians["predicted:hf/sto-3g"].mask.tolist() == [True, False]
    assert np.isnan(predicted.labels["predicted:gap"].values[:, 0]).tolist() == [False, True]
    mol = molecule(data, 1, "sto-3g")
    for call in (
        lambda: net.predict(mol),
        lambda: hamiltonian.observables(net, mol),
        lambda: hamiltonian.predict(net, data[1:]),
    ):
        with pytest.raises(MfjaxError, match="no SCF converged"):
            call()
    with pytest.raises(MfjaxError, match="refine is -1"):
        net.predict(mol, refine=-1)


def test_an_scf_from_a_network_ends_where_any_does_and_sooner(net, water):
    system = dft.System.from_molecule(molecule(water, 20, "sto-3g"), net.level)
    plain, started = dft.scf(system), dft.scf(system, network=net)
    assert started.converged and started.builds == started.cycles + 1 < plain.builds
    np.testing.assert_allclose(started.fock, plain.fock, atol=1e-6)
    with pytest.raises(MfjaxError, match="another functional"):
        net.from_system(replace(system, functional=dft.Functional.named("pbe")))
    # A network that gives NaN only loses its head start.
    broken = dft.scf(system, network=jax.tree.map(lambda w: np.asarray(w) * np.nan, net))
    assert broken.converged and broken.energy == pytest.approx(float(plain.energy), abs=1e-10)
    for mol, message in [
        (molecule(water, 20, "6-31g"), "not in the network's basis"),
        (molecule(water, 20, "sto-6g"), "not in the network's basis"),
        (molecule(Dataset.from_frames([1, 9], [[[0, 0, 0], [0, 0, 0.9]]]), 0, "sto-3g"), "holds F"),
    ]:
        with pytest.raises(MfjaxError, match=message):
            dft.scf(dft.System.from_pyscf(mean_field(mol, net.level)), network=net)


@pytest.mark.slow
def test_a_network_changes_no_derivative_of_an_scf(net, water):
    system = dft.System.from_molecule(molecule(water, 20, "sto-3g"), net.level)

    def gap(strength, net):
        return dft.scf(dft.in_field(system, strength * np.ones(3)), network=net).gap

    by_field, by_weights = jax.jit(jax.grad(gap, argnums=(0, 1)))(0.0, net)
    assert by_field == pytest.approx(float(gap(1e-3, None) - gap(-1e-3, None)) / 2e-3, rel=1e-3)
    assert not any(leaf.any() for leaf in jax.tree.leaves(by_weights))
