"""Our calls leave the caller's objects and settings as they were."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
from pyscf import gto

from mfjax import Dataset, Level, dft
from mfjax.dft.boundary.meanfield import molecule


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
