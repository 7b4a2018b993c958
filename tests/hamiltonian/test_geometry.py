"""A prediction as a function of the geometry: its whole derivative, and the calculator."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ase import Atoms, units

from mfjax import Dataset, MfjaxError, dft, hamiltonian
from mfjax.dft import gradients
from mfjax.hamiltonian import Network

AT = r"system\.at\(positions\)"


def gap_of(h, overlap):
    return jnp.diff(dft.eigh(h, overlap)[0])[4]


def test_the_gap_of_a_prediction_has_its_whole_gradient(supervised, water, level):
    net, mol = supervised[0], dft.molecule(water, 21, level.basis)
    system, step = dft.System.from_molecule(mol, level), np.random.default_rng(0).normal(size=(3, 3))

    def gap(positions):
        moved = system.at(positions)
        return gap_of(net.from_system(moved), moved.overlap)

    def anew(t):
        moved = mol.set_geom_(mol.atom_coords() + t * step, unit="bohr", inplace=False)
        return hamiltonian.observables(net, moved, refine=0).gap

    expected = (anew(3e-3) - anew(-3e-3)) / 6e-3
    assert abs(expected) > 0.05
    assert np.vdot(jax.jit(jax.grad(gap))(system.positions), step) == pytest.approx(expected, rel=2e-3)
    frozen = dft.fock(system, system.guess)
    with pytest.raises(MfjaxError, match=AT):
        jax.make_jaxpr(jax.grad(lambda x: net.from_system(system.at(x), frozen).sum()))(system.positions)


@pytest.mark.parametrize("loop", [True, False])
def test_a_frozen_baseline_gives_no_partial_gradient(loop, water, level, tiny):
    net = Network.untrained(water, level, sizes=tiny, loop=loop)
    batch, baseline = water.batch([0]), net.baseline(water[:1])

    def gap(positions, baseline):
        return gap_of(net(replace(batch, positions=positions), baseline)[0], np.eye(7))

    with pytest.raises(MfjaxError, match=AT):
        jax.make_jaxpr(jax.grad(lambda x: gap(x, baseline)))(batch.positions)
    if not loop:
        closed_over = jnp.asarray(baseline)
        np.testing.assert_allclose(jax.jit(lambda own: net(own, closed_over))(batch), baseline)
        traced = jax.jit(jax.grad(lambda x, baseline: net(replace(batch, positions=x), baseline).sum()))
        assert np.isnan(traced(batch.positions, baseline)).all()
        assert np.isfinite(traced(batch.positions, 0 * baseline)).all()


@pytest.mark.parametrize("work", [np.inf, 0], ids=["by PySCF", "by JAX"])
def test_the_calculator_gives_the_energy_forces_and_dipole_of_the_scf(
    work, supervised, water, level, monkeypatch
):
    monkeypatch.setattr(gradients, "WORK_PER_COMPILATION", work)
    atoms = Atoms(*water.frame(22), calculator=hamiltonian.Calculator(supervised[0], refine=8))
    solver = dft.mean_field(dft.molecule(water, 22, level.basis), level).run(conv_tol=1e-12)
    assert atoms.get_potential_energy() == pytest.approx(solver.e_tot * units.Hartree, abs=1e-6)
    expected = -solver.nuc_grad_method().kernel() * units.Hartree / units.Bohr
    np.testing.assert_allclose(atoms.get_forces(), expected, atol=1e-3)
    np.testing.assert_allclose(
        atoms.get_dipole_moment(), solver.dip_moment(verbose=0) * units.Debye, atol=1e-4
    )


@pytest.mark.parametrize(("numbers", "cause"), [([8, 1], "open-shell"), ([53, 1], "ECP")])
def test_a_network_needs_closed_shells_and_all_electrons(numbers, cause):
    with pytest.raises(MfjaxError, match=cause):
        hamiltonian.train(None, Dataset.from_frames(numbers, [[[0, 0, 0], [0, 0, 1.3]]]), steps=1)
