"""Which labels pass for a level. PySCF makes the residuals, so nothing is compiled."""

from functools import cache

import numpy as np
import pytest
import scipy.linalg
from pyscf import dft, gto

from mfjax import Level, MfjaxError
from mfjax.dft.boundary.meanfield import mean_field
from mfjax.hamiltonian.inputs.labels import check_residual

WATER = gto.M(atom="O 0.1 0 0; H 0.8 0.5 0.4; H -0.5 0.7 -0.3", basis="def2-svp", verbose=0)


@cache
def label(functional):
    """With exact integrals, as QH9's are."""
    return dft.RKS(WATER, xc=functional).run().get_fock()


def residual(h, level):
    occupied = scipy.linalg.eigh(h, WATER.intor("int1e_ovlp"))[1][:, :5]
    return h - mean_field(WATER, level).get_fock(dm=2 * occupied @ occupied.T)


@pytest.mark.parametrize(
    ("true", "stated"),
    [("b3lyp5", "b3lyp"), ("pbe", "blyp"), ("pbe", "pbe0"), ("pbe", "pw91"), ("pbe", "revpbe")],
)
def test_another_functional_is_refused_at_any_size(true, stated):
    level = Level.parse(f"{stated}/def2-svp")
    one = residual(label(true), level)
    # Waters far apart: the mean over all entries falls with their number.
    for copies in (1, 20):
        with pytest.raises(MfjaxError, match=f"not a solution at {stated}"):
            check_residual(scipy.linalg.block_diag(*copies * [one]), "water", level)


@pytest.mark.parametrize(
    ("functional", "options"), [("b3lyp5", {}), ("pbe", {"grid_level": 1, "auxbasis": "def2-universal-jfit"})]
)
def test_exact_integrals_pass_for_fitted_ones(functional, options):
    level = Level.parse(f"{functional}/def2-svp", **options)
    found = residual(label(functional), level)
    assert np.abs(found).mean() > 1e-6
    check_residual(found, "water", level)


def test_a_label_printed_from_another_programs_grid_passes():
    solver = dft.RKS(WATER, xc="pbe").density_fit("def2-universal-jfit")
    solver.grids.atom_grid, solver.grids.radi_method = (30, 110), dft.gauss_chebyshev
    level = Level.parse("pbe/def2-svp")
    found = residual(solver.run().get_fock().round(6).astype(np.float32).astype(float), level)
    assert np.abs(found).mean() > 1e-5
    check_residual(found, "water", level)
