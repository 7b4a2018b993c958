"""The SCF, its implicit derivatives, and the properties of its solution."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pyscf import gto

from mfjax import Level, MfjaxError, dft
from mfjax.dft.diis import solve_near_identity


@pytest.mark.parametrize(("method", "auxbasis"), [("pbe", None), ("b3lyp", None), ("hf", "none")])
def test_the_solution_is_pyscfs(method, auxbasis, solved):
    solver, system = solved("water", method, "6-31g", auxbasis)
    solution = dft.scf(system)
    assert solution.converged
    assert solution.builds == solution.cycles + 1 < 15
    assert solution.energy == pytest.approx(solver.e_tot, abs=1e-9)
    assert solution.gap == pytest.approx(solver.mo_energy[5] - solver.mo_energy[4], abs=1e-6)
    np.testing.assert_allclose(solution.fock, solver.get_fock(), atol=1e-6)
    np.testing.assert_allclose(solution.density, solver.make_rdm1(), atol=1e-6)
    np.testing.assert_allclose(
        dft.dipole(system, solution.density), solver.dip_moment(unit="au", verbose=0), atol=1e-6
    )
    charges = system.nuclear_charges - dft.populations(system, solution.density)
    np.testing.assert_allclose(charges, solver.mulliken_pop(verbose=0)[1], atol=1e-6)


def test_warm_starts_limits_and_failure_are_reported(solved):
    solver, system = solved("water", "hf", "6-31g", "none")
    assert dft.scf(system, solver.get_fock(), energy_tolerance=np.inf).builds == 1
    assert dft.scf(system, density=np.asarray(solver.make_rdm1())).cycles == 1
    assert dft.scf(system, gradient_tolerance=1e-11).cycles > dft.scf(system).cycles
    stopped = dft.scf(system, max_cycles=2)
    assert (stopped.converged, stopped.cycles) == (False, 2)
    np.testing.assert_allclose(stopped.fock, solver.get_fock(dm=np.asarray(stopped.density)), atol=1e-10)
    broken = dft.scf(system, solver.get_fock() * np.nan)
    assert (broken.converged, broken.cycles) == (False, 1)
    with pytest.raises(MfjaxError, match="one starting point"):
        dft.scf(system, system.core, density=system.guess)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "method"), [("methane", "pbe"), ("water", "hf")])
def test_the_polarizability_equals_finite_fields(name, method, solved, slope):
    solver, system = solved(name, method, "sto-3g", None)
    direction = np.array([0.0, 0.6, 0.8])

    def in_pyscf(strength):
        core = solver.get_hcore() + strength * np.tensordot(direction, solver.mol.intor("int1e_r"), 1)
        return solver.copy().set(get_hcore=lambda *_: core).run().dip_moment(unit="au", verbose=0) @ direction

    def solution(strength):
        return dft.scf(dft.in_field(system, strength * direction))

    expected = slope(in_pyscf, 2e-3)
    by_dipole = jax.grad(lambda strength: dft.dipole(system, solution(strength).density) @ direction)(0.0)
    assert by_dipole == pytest.approx(expected, rel=1e-5)
    if method == "hf":
        dipole, by_energy = jax.jvp(jax.grad(lambda strength: -solution(strength).energy), (0.0,), (1.0,))
        assert dipole == pytest.approx(in_pyscf(0), abs=1e-6)
        assert by_energy == pytest.approx(expected, rel=1e-5)


def test_the_gap_has_derivatives_and_a_run_that_stopped_short_has_none(solved, slope):
    solver, system = solved("H 0 0 0; F 0 0 0.92", "hf", "6-31g", "none")

    def in_pyscf(strength):
        core = solver.get_hcore() + strength * solver.mol.intor("int1e_r")[2]
        return np.diff(solver.copy().set(get_hcore=lambda *_: core).run(conv_tol_grad=1e-10).mo_energy)[4]

    def gap(strength, start, cycles, read):
        solution = dft.scf(dft.in_field(system, jnp.array([0, 0, strength])), start, max_cycles=cycles)
        return jnp.where(read, solution.gap, 0)

    gradients, start = jax.jit(jax.grad(gap, (0, 1))), solver.get_fock(dm=solver.get_init_guess())
    by_field, by_start = gradients(0.0, start, 100, True)
    assert by_field == pytest.approx(slope(in_pyscf, 2e-3), rel=1e-5)
    assert not by_start.any()
    assert all(np.isnan(part).all() for part in gradients(0.0, start, 2, True))
    assert not any(part.any() for part in gradients(0.0, start, 2, False))


class Scaled(eqx.Module):
    strength: jax.Array
    shape: object = jnp.cbrt

    def __call__(self, rho):
        return -self.strength * rho * self.shape(rho)


@pytest.mark.slow
def test_a_users_functional_plugs_in_and_learns(molecule, slope):
    solver = dft.mean_field(molecule("hydrogen"), Level.parse(".2*hf + slater/6-31g", grid_level=0))
    strength = 0.75 * (3 / np.pi) ** (1 / 3)

    def functional(t):
        return dft.Functional(Scaled(jnp.asarray(strength + t)), "lda", exact_exchange=0.2 + 2 * t)

    system = dft.System.from_pyscf(solver, functional=functional(0.0))

    def outcome(t):
        solution = dft.scf(
            eqx.tree_at(lambda s: s.functional, system, functional(t)), gradient_tolerance=1e-10
        )
        return jnp.array([solution.energy, solution.fock[0, 1], solution.density[0, 0]])

    assert outcome(0.0)[0] == pytest.approx(solver.kernel(), abs=1e-8)
    np.testing.assert_allclose(jax.jacrev(outcome)(0.0), slope(outcome, 1e-3), rtol=1e-6)


def test_a_nearly_singular_overlap_gives_the_energy_of_the_independent_functions(molecule):
    def helium(*exponents):
        return molecule("He 0 0 0", {"He": [[0, [exponent, 1.0]] for exponent in exponents]}).RHF()

    solution = dft.scf(dft.System.from_pyscf(helium(5.0, 0.7, 0.7 + 1e-9)))
    assert solution.converged
    assert solution.energy == pytest.approx(helium(5.0, 0.7).kernel(), abs=1e-8)


@pytest.mark.slow
def test_a_filling_out_of_order_is_not_called_converged(molecule):
    # Whichever of singlet oxygen's two π* orbitals is filled ends up above the other.
    system = dft.System.from_molecule(
        molecule("O 0 0 0; O 0 0 1.2", "sto-3g"), Level.parse("lda/sto-3g", grid_level=0)
    )
    solution = dft.scf(system)
    assert np.isfinite(solution.energy)
    assert not solution.converged
    assert solution.gap < 0


def test_a_response_without_a_solution_is_nan():
    right = jnp.ones(3)
    np.testing.assert_allclose(
        solve_near_identity(lambda x: x * jnp.arange(1, 4), right, 1e-9), [1, 1 / 2, 1 / 3]
    )
    assert np.isnan(solve_near_identity(lambda x: x * jnp.arange(3), right, 1e-9)).all()


@pytest.mark.parametrize(("method", "auxbasis"), [("b3lyp", None), ("pbe", None), ("hf", "none")])
def test_forces_are_the_slope_of_the_energy(method, auxbasis, molecule, slope):
    mol, level = molecule("water"), Level.parse(f"{method}/6-31g", grid_level=0, auxbasis=auxbasis)
    step = np.random.default_rng(0).normal(size=(3, 3))

    def solution(t):
        moved = mol.set_geom_(mol.atom_coords() + t * step, unit="bohr", inplace=False)
        return dft.scf(dft.System.from_molecule(moved, level))

    solver = dft.mean_field(mol, level)
    forces = dft.forces(solver, solution(0).fock)
    assert np.vdot(forces, step) == pytest.approx(-slope(lambda t: solution(t).energy, 1e-3), abs=1e-6)
    assert solver.mo_coeff is None
    with pytest.raises(MfjaxError, match="get_hcore"):
        dft.forces(solver.set(get_hcore=lambda *_: np.eye(13)), np.eye(13))


def test_padding_changes_neither_the_solution_nor_its_dipole():
    level = Level.parse("hf/sto-3g")
    mol = gto.M(atom="H 0 0 0; F 0 0 0.92", basis="sto-3g", verbose=0)
    larger = gto.M(atom="C 0 0 0; O 0 0 1.16; O 0 0 -1.16", basis="sto-3g", verbose=0)
    shape = dft.Shape.covering([dft.Shape.of(mol, level), dft.Shape.of(larger, level)])
    system, expected = dft.System.from_molecule(mol, level, shape=shape), dft.mean_field(mol, level)
    solution = dft.scf(system)
    assert abs(solution.energy - expected.run(conv_tol=1e-12).e_tot) < 1e-8
    dipole = dft.dipole(system, solution.density)
    np.testing.assert_allclose(dipole, expected.dip_moment(unit="au", verbose=0), atol=1e-6)
