"""SCF solutions that are minima among real, closed-shell determinants, and not saddle points."""

from typing import Any

import numpy as np
import scipy.linalg
from jaxtyping import Float
from numpy.typing import ArrayLike
from pyscf import lib

from mfjax.labelling.calculation.convergence import RESIDUAL_TOLERANCE, NotConvergedError
from mfjax.labelling.calculation.frontier import frontier_modes, orbital_gaps, starting_vectors

# A solution whose frontier orbitals are stiffer than this, in hartree, is spared the full check.
# benchmarks/robustness/labelling_states.py measures the margin.
SURELY_STABLE = 0.1
# A solution that breaks a continuous symmetry has a mode that is zero but for noise.
FLAT = 1e-5
_MODES, _MOST_DESCENTS = 3, 10
_ANGLES = np.pi / 4 * np.array([1, -1, 0.5, -0.5, 0.15, -0.15])


def stabilise(solver: Any) -> None:
    """Take a converged RHF or RKS object downhill until it is at a minimum."""
    for _ in range(_MOST_DESCENTS):
        curvature, mode = softest_mode(solver)
        if curvature > -FLAT:
            return
        _descend(solver, mode)
    raise NotConvergedError(f"the SCF solution was still unstable after {_MOST_DESCENTS} descents")


def softest_mode(solver: Any, sign: int = 1) -> tuple[float, Float[np.ndarray, "occupied empty"]]:
    """The lowest eigenvalue of A + `sign` B and its rotation; over `SURELY_STABLE`, an estimate."""
    gaps = orbital_gaps(solver)
    if not gaps.size:
        return np.inf, gaps
    estimates, modes = frontier_modes(solver, _MODES, sign)
    if estimates[0] > SURELY_STABLE:
        return float(estimates[0]), modes[0]
    occupied, empty = solver.mo_coeff[:, solver.mo_occ > 0], solver.mo_coeff[:, solver.mo_occ == 0]
    response = solver.gen_response(singlet=None, hermi=1 if sign > 0 else 2, with_nlc=False)

    def hessian_times(vectors: ArrayLike) -> np.ndarray:
        rotations = np.reshape(vectors, (-1, *gaps.shape))
        half = 2 * occupied @ rotations @ empty.T
        potentials = response(half + sign * half.transpose(0, 2, 1))
        return (gaps * rotations + occupied.T @ potentials @ empty).reshape(len(rotations), -1)

    converged, curvatures, vectors = lib.davidson1(
        hessian_times,
        list(starting_vectors(solver, modes)),
        lambda residual, value, _: residual / np.maximum(gaps.ravel() - value, 1e-2),
        tol=RESIDUAL_TOLERANCE**2,
        max_cycle=solver.max_cycle,
        max_space=60,
        nroots=len(modes),
        verbose=0,
    )
    if curvatures[0] > -FLAT and not converged[0]:
        raise NotConvergedError(
            f"the check of the SCF's stability did not converge in {solver.max_cycle} cycles"
        )
    return float(curvatures[0]), np.reshape(vectors[0], gaps.shape)


def _descend(solver: Any, mode: Float[np.ndarray, "occupied empty"]) -> None:
    """Converge again from the lowest point along `mode`."""
    full, occupations = solver.mo_occ > 0, solver.mo_occ
    generator = np.zeros((len(full), len(full)))
    generator[np.ix_(full, ~full)] = mode
    trials = [solver.mo_coeff @ scipy.linalg.expm(angle * (generator - generator.T)) for angle in _ANGLES]
    start = min(trials, key=lambda orbitals: solver.energy_tot(solver.make_rdm1(orbitals, occupations)))
    # DIIS is drawn to any stationary point, so it only finishes what a minimiser began.
    minimiser = solver.newton()
    minimiser.kernel(start, occupations)
    solver.kernel(minimiser.make_rdm1())
    if not solver.converged:
        raise NotConvergedError(
            f"the SCF solution is unstable, and no stable one converged in {solver.max_cycle} cycles"
        )
