"""The inner loop saves builds, and leaves the solution where plain DIIS and PySCF find it."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mfjax
from mfjax import Level, dft
from mfjax.dft.starts import safe_start


@pytest.mark.slow
@pytest.mark.parametrize(("method", "most"), [("pbe", 4), ("b3lyp", 5)])
def test_few_builds_reach_pyscfs_solution_from_any_start(method, most, molecule):
    level = Level.parse(f"{method}/6-31g", grid_level=2)
    solver = dft.mean_field(molecule("water"), level).run(conv_tol=1e-12, conv_tol_grad=1e-8)
    system = dft.System.from_molecule(solver.mol, level)
    solutions = [dft.scf(system)]
    assert solutions[0].cycles <= most < solver.cycles - 2
    if method == "pbe":
        baseline = dft.fock(system, system.guess)
        solutions += [dft.scf(system, baseline), dft.scf(system, density=system.guess)]
        assert all(solution.cycles <= most + 1 for solution in solutions)
        assert dft.scf(system, solver.get_fock()).builds == 1
        assert dft.scf(system, density=np.asarray(solver.make_rdm1())).cycles == 1
        assert not dft.scf(system, baseline * np.nan).converged
    for solution in solutions:
        assert solution.converged and solution.inner_steps > solution.cycles
        assert solution.energy == pytest.approx(solver.e_tot, abs=1e-10)
        np.testing.assert_allclose(solution.fock, solver.get_fock(), atol=1e-6)
        np.testing.assert_allclose(
            solution.fock, solver.get_fock(dm=np.asarray(solution.density)), atol=1e-10
        )


def test_a_small_gap_hands_over_to_plain_diis_also_within_a_batch(molecule):
    level = Level.parse("lda/sto-3g", grid_level=1)
    systems = [dft.System.from_molecule(molecule(f"N 0 0 0; N 0 0 {r}", "sto-3g"), level) for r in (1.1, 2.8)]
    found = jax.vmap(dft.scf)(jax.tree.map(lambda *leaves: jnp.stack(leaves), *systems))
    near, far = (dft.scf(system, inner_loop=False) for system in systems)
    assert found.converged.all() and 0 < far.gap < 0.02
    assert found.cycles[0] < near.cycles
    # The one cycle of the loop, and then those of plain DIIS with a start of their own.
    assert (found.cycles[1], found.builds[1]) == (far.cycles + 1, far.builds + 2)
    np.testing.assert_allclose(found.fock, [near.fock, far.fock], atol=1e-6)
    np.testing.assert_allclose(found.energy, [near.energy, far.energy], atol=1e-10, rtol=0)


@pytest.mark.parametrize("name", ["water", "methane"])
def test_the_coulomb_loop_solves_its_equation_and_has_the_slope_of_its_solution(name, molecule, symmetric):
    """Methane's highest occupied level is threefold. Both are padded, and share one compilation."""
    level = Level.parse("pbe/6-31g", grid_level=0)
    shape = dft.Shape.covering(dft.Shape.of(molecule(other), level) for other in ("water", "methane"))
    solver = dft.mean_field(mol := molecule(name), level)
    system, real = dft.System.from_molecule(mol, level, shape=shape), np.s_[: mol.nao, : mol.nao]
    guess, n = solver.get_init_guess(), shape.n_orbitals
    h = np.pad(solver.get_fock(dm=guess), (0, n - mol.nao))
    probe, steps = symmetric(n, 1), (symmetric(n, 2), symmetric(n, 3), 0.1 * np.asarray(system.overlap))

    def along(t):
        return h + t * steps[0], system.guess + t * steps[1], system.overlap + t * steps[2] * steps[0]

    (_, found), gradients = _value_and_gradients(along(0.0), system, probe)
    found = np.asarray(found)
    energies, orbitals = solver.eig(found[real], solver.get_ovlp())
    density = solver.make_rdm1(orbitals, solver.get_occ(energies, orbitals))
    np.testing.assert_allclose(found[real], h[real] + solver.get_j(dm=density - guess), atol=1e-9)
    assert np.abs(found - h).max() > 1e-2 and not found[mol.nao :].any()
    assert (np.diff(energies[:5]).min() < 1e-9) == (name == "methane")
    for moved, gradient in enumerate(gradients):
        ends = [[along(t * (i == moved))[i] for i in range(3)] for t in (1e-5, -1e-5)]
        values = [_value_and_gradients(tuple(end), system, probe)[0][0] for end in ends]
        assert abs(values[0] - values[1]) > 1e-7
        change = np.vdot(gradient, ends[0][moved] - ends[1][moved])
        np.testing.assert_allclose(change, values[0] - values[1], rtol=1e-4)


@jax.jit
@partial(jax.value_and_grad, has_aux=True)
def _value_and_gradients(matrices, system, probe):
    h, density, overlap = matrices
    found = dft.coulomb_loop(replace(system, overlap=overlap), h, density, tolerance=1e-11)
    return jnp.vdot(probe, found), found


def test_a_coulomb_loop_with_no_gap_gives_nan_and_so_does_its_slope(molecule):
    """A lone oxygen atom has two pairs of electrons for three equal orbitals."""
    level = Level.parse("lda/sto-3g", grid_level=0)
    system = dft.System.from_molecule(molecule("O 0 0 0", "sto-3g"), level)
    solve = partial(dft.coulomb_loop, system, density=system.guess)
    found, slope = jax.jvp(solve, (dft.fock(system, system.guess),), (system.core,))
    assert np.isnan(found).all() and not np.isfinite(slope).all()


@pytest.mark.parametrize(("last", "kept"), [(2.0, "h"), (-3.0, "baseline"), (np.nan, "baseline")])
def test_a_start_may_swap_frontier_orbitals_but_not_fill_a_high_one(last, kept, molecule):
    system = dft.System.from_molecule(molecule("He 0 0 0; He 0 0 40"), Level.parse("hf/6-31g"))
    matrices = {"baseline": np.diag([-1.0, -0.2, -0.1, 2.0]), "h": np.diag([-1.0, -0.1, -0.2, last])}
    found = safe_start(replace(system, overlap=jnp.eye(4)), **matrices)
    np.testing.assert_array_equal(found, matrices[kept])


def test_a_coulomb_loop_that_would_fill_other_orbitals_gives_nan(molecule):
    """In a minimal basis, symmetry leaves rectangular H4 no gradient, whichever orbital is filled."""
    mol = molecule("H 0 0 0; H 1 0 0; H 0 1.02 0; H 1 1.02 0", "sto-3g")
    system = dft.System.from_molecule(mol, Level.parse("pbe/sto-3g", grid_level=1))
    h = dft.fock(system, system.guess)
    found = dft.coulomb_loop(system, h, system.guess)
    assert np.isnan(found).all()


@pytest.mark.slow
def test_the_coulomb_loop_reaches_the_floor_of_float32_with_chlorine(molecule):
    def solve():
        mol, level = molecule("Cl 0 0 0; H 0 0.3 1.25", "def2-svp"), Level.parse("pbe/def2-svp", grid_level=1)
        system = dft.System.from_molecule(mol, level)
        return np.asarray(dft.coulomb_loop(system, dft.fock(system, system.guess), system.guess))

    with mfjax.float32():
        single = solve()
    np.testing.assert_allclose(single, solve(), atol=5e-4)


@pytest.mark.slow
def test_a_hybrid_finds_pyscfs_state_of_a_stretched_bond(molecule):
    level = Level.parse("b3lyp/6-31g", grid_level=1)
    for length in (2.5, 3.0):
        solver = dft.mean_field(molecule(f"F 0 0 0; F 0 0 {length}"), level).run(conv_tol=1e-11)
        solution = dft.scf(dft.System.from_molecule(solver.mol, level))
        assert solution.converged and solution.builds < 7
        assert solution.energy == pytest.approx(solver.e_tot, abs=1e-8)
