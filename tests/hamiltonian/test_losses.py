import jax
import numpy as np
import pytest
from pyscf import gto

from mfjax import Level, dft, hamiltonian
from mfjax.dft.boundary.meanfield import mean_field
from mfjax.hamiltonian.losses import distance

LEVEL = Level.parse("pbe/6-31g", grid_level=0, auxbasis="def2-universal-jfit")
ATOMS = {
    "water": "O 0 0 0; H 0.95 0.1 0; H -0.2 0.9 0.1",
    "methane": "C 0 0 0; H .63 .63 .63; H .63 -.63 -.63; H -.63 .63 -.63; H -.63 -.63 .63",
    "nitrogen": "N 0 0 0; N 0 0 1.1",
}
MOLS = {name: gto.M(atom=atoms, basis=LEVEL.basis, verbose=0) for name, atoms in ATOMS.items()}
SHAPE = dft.Shape.covering(dft.Shape.of(mol, LEVEL) for mol in MOLS.values())
loss_and_gradient = jax.jit(jax.value_and_grad(hamiltonian.self_consistency_loss))


def padded(matrix):
    """Whatever stands in the padding must count for nothing."""
    return np.pad(matrix, (0, SHAPE.n_orbitals - len(matrix)), constant_values=7.0)


@pytest.mark.parametrize("name", ATOMS)
def test_the_loss_vanishes_at_pyscfs_solution(name):
    fock = mean_field(MOLS[name], LEVEL).run(conv_tol=1e-13, conv_tol_grad=1e-8).get_fock()
    loss, gradient = loss_and_gradient(padded(fock), dft.System.from_molecule(MOLS[name], LEVEL, shape=SHAPE))
    assert loss < 1e-13
    assert np.abs(gradient).max() < 1e-5


@pytest.mark.parametrize("name", ATOMS)
def test_the_loss_and_its_gradient_equal_pyscfs_by_finite_differences(name):
    solver, overlap = mean_field(MOLS[name], LEVEL), MOLS[name].intor("int1e_ovlp")
    h = solver.get_fock(dm=solver.get_init_guess())
    energies = solver.eig(h, overlap)[0]
    assert (np.diff(energies[: MOLS[name].nelectron // 2]).min() < 1e-12) == (name != "water")

    def residual(h):
        energies, orbitals = solver.eig(h, overlap)
        return h - solver.get_fock(dm=solver.make_rdm1(orbitals, solver.get_occ(energies)))

    step = np.random.default_rng(0).standard_normal(h.shape)
    step += step.T
    slope = ((residual(h + 1e-6 * step) ** 2).sum() - (residual(h - 1e-6 * step) ** 2).sum()) / 2e-6
    loss, gradient = loss_and_gradient(padded(h), dft.System.from_molecule(MOLS[name], LEVEL, shape=SHAPE))
    np.testing.assert_allclose(loss, (residual(h) ** 2).sum(), rtol=1e-8)
    np.testing.assert_allclose(np.vdot(gradient, padded(step)), slope, rtol=1e-5)
    # With the gradient stopped at the Fock matrix the slope would be another.
    assert abs(2 * np.vdot(residual(h), step) - slope) > 0.05 * abs(slope) > 1e-4


def test_the_training_distance_ignores_padding_and_is_differentiable_at_zero():
    error = np.pad([[3.0, 0.0], [0.0, -4.0]], (0, 2))
    both = jax.jit(jax.value_and_grad(distance, has_aux=True))
    np.testing.assert_allclose(both(error, 2)[0], (7 / 4 + 5 / 2, 7 / 4))
    assert np.isfinite(both(0 * error, 2)[1]).all()
