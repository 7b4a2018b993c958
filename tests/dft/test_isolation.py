import warnings

import jax
import jax.numpy as jnp
import numpy as np
from pyscf import gto

from mfjax import Dataset, Level, dft
from mfjax.dft.meanfield import molecule


def test_building_molecules_on_two_threads_leaves_the_warning_filters_alone():
    data, before = Dataset.from_frames([9, 1], [[[0, 0, 0], [0, 0, 0.9]]]), list(warnings.filters)
    streams = [dft.prefetch(lambda _: molecule(data, 0, "def2-svp"), range(40)) for _ in range(2)]
    assert {mol.nao for pair in zip(*streams, strict=True) for mol in pair} == {19}
    assert warnings.filters == before


def test_running_an_object_keeps_its_shape_and_forces_leave_its_grid_alone():
    mol = gto.M(atom="O 0 0 0; H 0 0.76 0.59; H 0 -0.76 0.59", basis="sto-3g", verbose=0)
    level = Level.parse("lda/sto-3g", grid_level=0)
    fresh, run = dft.mean_field(mol, level), dft.mean_field(mol, level).run()
    assert dft.System.from_pyscf(run).shape == dft.Shape.of(mol, level)
    dft.forces(fresh, np.asarray(run.get_fock()))
    assert fresh.grids.coords is None


def test_background_work_follows_the_callers_float64_setting():
    with jax.enable_x64(False):
        assert [x.dtype for x in dft.prefetch(jnp.ones, [1])] == ["float32"]


def test_functionals_that_differ_in_parameters_share_a_compilation():
    made = [dft.Functional(jax.tree_util.Partial(jnp.multiply, jnp.array(c)), "lda") for c in (0.6, 0.7)]
    assert jax.tree.structure(made[0]) == jax.tree.structure(made[1])
    assert made[1](jnp.ones(1)) == 0.7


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
