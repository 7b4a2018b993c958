"""The inner loop saves builds, and leaves the solution where plain DIIS and PySCF find it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mfjax import Level, dft


@pytest.mark.slow
@pytest.mark.parametrize(("method", "most"), [("pbe", 4), ("b3lyp", 6)])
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
