"""Small molecules and coarse grids. Compilation dominates, so tests share their systems."""

from functools import cache

import numpy as np
import pytest
from pyscf import gto

from mfjax import Level, dft

GEOMETRIES = {
    "water": "O 0 0 0.1; H 0 0.76 -0.5; H 0.1 -0.8 -0.45",
    "methane": "C 0 0 0; H .63 .63 .63; H -.63 -.63 .63; H -.63 .63 -.63; H .63 -.63 -.63",
    "nitrogen": "N 0 0 0; N 0 0 1.1",
    "hydrogen": "H 0 0 0; H 0.2 0.3 0.65",
}


@pytest.fixture(scope="session")
def molecule():
    def build(name, basis="6-31g", **options):
        return gto.M(atom=GEOMETRIES.get(name, name), basis=basis, verbose=0, **options)

    return build


@pytest.fixture(scope="session")
def solved(molecule):
    """PySCF's converged solver, and the system read from it."""

    @cache
    def solve(name, method, basis="6-31g", auxbasis=None):
        level = Level.parse(f"{method}/{basis}", grid_level=0, auxbasis=auxbasis)
        solver = dft.mean_field(molecule(name, basis), level).run(conv_tol=1e-12, conv_tol_grad=1e-8)
        return solver, dft.System.from_molecule(solver.mol, level)

    return solve


@pytest.fixture(scope="session")
def symmetric():
    def draw(n, seed=0):
        matrix = np.random.default_rng(seed).normal(size=(n, n))
        return (matrix + matrix.T) / 2

    return draw


@pytest.fixture(scope="session")
def slope():
    """The derivative at zero, by differences of fourth order. Two zeros agreeing would prove nothing."""

    def differences(function, step=1e-4):
        near, far = (np.asarray(function(h)) - np.asarray(function(-h)) for h in (step, 2 * step))
        result = (8 * near - far) / (12 * step)
        assert np.abs(result).max() > 1e-6
        return result

    return differences
