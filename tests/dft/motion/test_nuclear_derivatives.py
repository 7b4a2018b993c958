"""Forces, frequencies and intensities through the SCF, against PySCF."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pyscf.hessian.thermo import harmonic_analysis

import mfjax
from mfjax import Level, dft
from mfjax.dft import gradients

NH2 = "N 0 0 0.1; H 0 0.8 -0.55; H 0.1 -0.85 -0.5"
MINIMA = {
    "water": "O 0 0 0.1; H 0 0.78 -0.48; H 0 -0.78 -0.48",
    "formaldehyde": "C 0 0 0; O 0 0 1.23; H 0 0.94 -0.59; H 0 -0.94 -0.59",
}
slow = pytest.mark.slow


@jax.jit
@jax.value_and_grad
def energy_and_gradient(positions, system):
    return dft.scf(system.at(positions)).energy


def analytic_gradient(solver):
    method = solver.nuc_grad_method()
    if hasattr(solver, "grids"):
        method.grid_response = True
    return method.kernel()


@pytest.mark.parametrize(
    ("atoms", "spin", "method", "auxbasis"),
    [
        ("water", 0, "hf", "none"),
        ("water", 0, "pbe", None),
        pytest.param("water", 0, "b3lyp-d3bj", None, marks=slow),
        pytest.param("water", 0, "wb97x", None, marks=slow),
        pytest.param("water", 0, "tpss", None, marks=slow),
        pytest.param("methane", 0, "pbe", None, marks=slow),
        pytest.param(NH2, 1, "b3lyp", None, marks=slow),
    ],
)
def test_the_gradient_of_the_scf_is_pyscfs(atoms, spin, method, auxbasis, molecule):
    mol = molecule(atoms, spin=spin)
    level = Level.parse(f"{method}/6-31g", grid_level=0, auxbasis=auxbasis)
    elsewhere = mol.set_geom_(1.1 * mol.atom_coords() + 0.3, unit="bohr", inplace=False)
    energy, gradient = energy_and_gradient(mol.atom_coords(), dft.System.from_molecule(elsewhere, level))
    solver = dft.mean_field(mol, level).run(conv_tol=1e-12, conv_tol_grad=1e-8)
    assert energy == pytest.approx(solver.e_tot, abs=1e-8)
    assert np.abs(gradient).max() > 1e-3
    np.testing.assert_allclose(gradient, analytic_gradient(solver), atol=1e-6, rtol=0)


@pytest.mark.parametrize(("atoms", "spin"), [("water", 0), pytest.param(NH2, 1, marks=slow)])
def test_both_routes_give_the_same_forces_of_any_hamiltonian(atoms, spin, molecule, monkeypatch):
    """The object has been run, so its grid is one that PySCF built."""
    solver = dft.mean_field(molecule(atoms, spin=spin), Level.parse("pbe/6-31g", grid_level=0)).run()
    h = solver.get_fock() + 0.02 * solver.mol.intor("int1e_r")[2]
    monkeypatch.setattr(gradients, "WORK_PER_COMPILATION", np.inf)
    expected = dft.forces(solver, h)
    assert np.abs(expected + analytic_gradient(solver)).max() > 1e-4
    monkeypatch.setattr(gradients, "WORK_PER_COMPILATION", 0)
    monkeypatch.delattr(gradients, "forces_by_pyscf")
    np.testing.assert_allclose(dft.forces(solver, h), expected, atol=1e-8, rtol=0)


@slow
def test_a_screened_grid_moves_too(molecule):
    chain = [("H", (0.3 * np.sin(i), 0.2 * np.cos(2 * i), 1.3 * i - 0.5 * (i % 2))) for i in range(20)]
    mol, level = molecule(tuple(chain), "sto-3g"), Level.parse("lda/sto-3g", grid_level=0)
    backwards = mol.set_geom_(mol.atom_coords()[::-1] * 0.7, unit="bohr", inplace=False)
    system = dft.System.from_molecule(backwards, level).at(mol.atom_coords())
    assert system.grid.ranking is not None
    solver = dft.mean_field(mol, level).run(conv_tol=1e-12)
    np.testing.assert_allclose(dft.forces(system, solver.get_fock()), -analytic_gradient(solver), atol=1e-6)


@slow
@pytest.mark.parametrize(("name", "method"), [("water", "pbe"), ("formaldehyde", "hf")])
def test_frequencies_and_intensities_are_those_of_pyscfs_finite_differences(name, method, molecule):
    mol, level = molecule(MINIMA[name]), Level.parse(f"{method}/6-31g", grid_level=0)
    system = dft.System.from_molecule(mol, level)

    def energy_and_dipole(positions):
        moved = system.at(positions)
        solution = dft.scf(moved)
        return solution.energy, dft.dipole(moved, solution.density)

    gradient = jax.grad(energy_and_dipole, has_aux=True)
    ours = jax.jit(jax.jacfwd(gradient))(system.positions)

    def in_pyscf(step):
        moved = mol.set_geom_(mol.atom_coords() + step.reshape(-1, 3), unit="bohr", inplace=False)
        solver = dft.mean_field(moved, level).run(conv_tol=1e-12, conv_tol_grad=1e-9)
        return np.append(analytic_gradient(solver), solver.dip_moment(unit="au", verbose=0))

    rows = np.array([(in_pyscf(step) - in_pyscf(-step)) / 2e-3 for step in 1e-3 * np.eye(3 * mol.natm)]).T

    def spectrum(hessian, dipoles):
        modes = harmonic_analysis(mol, np.reshape(hessian, (mol.natm, 3) * 2).transpose(0, 2, 1, 3))
        slopes = modes["norm_mode"].reshape(-1, 3 * mol.natm) @ np.reshape(dipoles, (3, -1)).T
        return modes["freq_wavenumber"], (slopes**2).sum(axis=1)

    found, expected = spectrum(*map(np.asarray, ours)), spectrum(rows[:-3], rows[-3:])
    assert expected[0].min() > 1000
    np.testing.assert_allclose(found[0], expected[0], atol=0.1, rtol=0)
    np.testing.assert_allclose(found[1], expected[1], rtol=1e-3)


@slow
def test_an_open_shells_hessian_with_libxc_is_the_slope_of_its_gradient(molecule, slope):
    system = dft.System.from_molecule(molecule(NH2, spin=1), Level.parse("pw91/6-31g", grid_level=0))
    step, gradient = (
        np.random.default_rng(0).normal(size=(3, 3)),
        jax.grad(lambda x: dft.scf(system.at(x)).energy),
    )
    both = jax.jit(lambda x: jax.jvp(gradient, (x,), (step,)))
    expected = slope(lambda t: both(system.positions + t * step)[0], 2e-3)
    np.testing.assert_allclose(both(system.positions)[1], expected, atol=1e-4, rtol=0)


@slow
def test_a_force_loss_and_the_gap_have_their_gradients(molecule, slope):
    def exchange(strength, rho):
        return -strength * rho ** (4 / 3)

    def functional(strength):
        return dft.Functional(jax.tree_util.Partial(exchange, jnp.asarray(strength)), "lda")

    solver = dft.mean_field(molecule("hydrogen"), Level.parse("lda/6-31g", grid_level=0))
    system = dft.System.from_pyscf(solver, functional=functional(0.7))

    def loss(system):
        def energy(positions):
            solution = dft.scf(system.at(positions), gradient_tolerance=1e-10)
            return solution.energy, solution.gap

        return (jax.grad(energy, has_aux=True)(system.positions + 0.1)[0] ** 2).sum()

    both = eqx.filter_jit(eqx.filter_value_and_grad(loss))
    gradient = both(system)[1]
    expected = slope(
        lambda t: both(eqx.tree_at(lambda s: s.functional, system, functional(0.7 + t)))[0], 1e-3
    )
    assert gradient.functional.energy_density.args[0] == pytest.approx(expected, rel=1e-5)

    gap = jax.jit(jax.value_and_grad(lambda s: dft.scf(system.at(s * system.positions)).gap))
    assert gap(1.0)[1] == pytest.approx(slope(lambda t: gap(1 + t)[0], 1e-2), rel=1e-4)


@slow
def test_lower_precisions_give_forces_too(molecule):
    mol, level = molecule("water"), Level.parse("pbe/6-31g", grid_level=0)
    expected = analytic_gradient(dft.mean_field(mol, level).run(conv_tol=1e-12))
    mixed = dft.System.from_molecule(mol, level, mixed_precision=True)
    np.testing.assert_allclose(energy_and_gradient(mixed.positions, mixed)[1], expected, atol=2e-5)
    with mfjax.float32():
        single = dft.System.from_molecule(mol, level)
        gradient = np.asarray(energy_and_gradient(single.positions, single)[1])
    assert gradient.dtype == np.float32
    np.testing.assert_allclose(gradient, expected, atol=5e-4)
