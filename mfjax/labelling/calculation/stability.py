"""SCF solutions that are minima among real determinants of their kind, and not saddle points."""

from typing import Any

import numpy as np
import scipy.linalg
from jaxtyping import Float
from numpy.typing import ArrayLike
from pyscf import lib

from mfjax.labelling.calculation.convergence import RESIDUAL_TOLERANCE, NotConvergedError
from mfjax.labelling.calculation.frontier import (
    Channel,
    channels,
    frontier_modes,
    orbital_gaps,
    starting_vectors,
)

# A solution whose frontier orbitals are stiffer than this, in hartree, is spared the full check.
# benchmarks/robustness/labelling_states.py measures the margin.
SURELY_STABLE = 0.1
# A solution that breaks a continuous symmetry has a mode that is zero but for noise.
FLAT = 1e-5
_FLAT_ON_A_GRID = 1e-3  # a grid is not round, so it bends that mode, which atoms and OH have
_MODES, _MOST_DESCENTS = 3, 10
_ANGLES = np.pi / 4 * np.array([1, -1, 0.5, -0.5, 0.15, -0.15])


def stabilise(solver: Any) -> None:
    """Take a converged PySCF object downhill until it is at a minimum."""
    for _ in range(_MOST_DESCENTS):
        if (mode := descent(solver)) is None:
            return
        _descend(solver, mode)
    raise NotConvergedError(f"the SCF solution was still unstable after {_MOST_DESCENTS} descents")


def descent(solver: Any) -> Float[np.ndarray, " pairs"] | None:
    """A rotation of the orbitals along which the energy falls, if there is one."""
    curvature, mode = softest_mode(solver)
    flat = _FLAT_ON_A_GRID if solver.mol.spin and hasattr(solver, "xc") else FLAT
    return mode if curvature < -flat else None


def softest_mode(solver: Any, sign: int = 1) -> tuple[float, Float[np.ndarray, " pairs"]]:
    """The lowest eigenvalue of A + `sign` B and its rotation; over `SURELY_STABLE`, an estimate."""
    gaps = orbital_gaps(solver)
    if not gaps.size:
        return np.inf, gaps
    estimates, modes = frontier_modes(solver, _MODES, sign)
    if estimates[0] > SURELY_STABLE:
        return float(estimates[0]), modes[0]
    spins, kind = channels(solver), {"hermi": 1 if sign > 0 else 2, "with_nlc": False}
    response = solver.gen_response(**kind, **({"singlet": None} if len(spins) == 1 else {}))

    def hessian_times(vectors: ArrayLike) -> np.ndarray:
        rotations = np.reshape(vectors, (-1, len(gaps)))
        halves = (
            2 / len(spins) * np.array([s.occupied @ x @ s.empty.T for s, x in _by_spin(spins, rotations)])
        )
        densities = halves + sign * halves.mT
        potentials = np.reshape(response(densities if len(spins) > 1 else densities[0]), densities.shape)
        couplings = [s.occupied.T @ v @ s.empty for s, v in zip(spins, potentials, strict=True)]
        return gaps[None, :] * rotations + np.hstack([c.reshape(len(c), c[0].size) for c in couplings])

    converged, curvatures, vectors = lib.davidson1(
        hessian_times,
        list(starting_vectors(solver, modes)),
        lambda residual, value, _: residual / np.maximum(gaps - value, 1e-2),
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
    return float(curvatures[0]), np.asarray(vectors[0])


def _by_spin(spins: list[Channel], rotations: np.ndarray) -> list[tuple[Channel, np.ndarray]]:
    parts = np.split(rotations, [spins[0].gaps.size], axis=-1)
    return [(s, x.reshape(*x.shape[:-1], *s.gaps.shape)) for s, x in zip(spins, parts, strict=False)]


def _descend(solver: Any, mode: Float[np.ndarray, " pairs"]) -> None:
    """Converge again from the lowest point along `mode`."""
    orbitals, occupations = np.asarray(solver.mo_coeff), solver.mo_occ
    generators: Any = np.zeros((np.ndim(occupations), *[orbitals.shape[-1]] * 2))
    parts = _by_spin(channels(solver), mode)
    for generator, full, (_, rotation) in zip(generators, np.atleast_2d(occupations) > 0, parts, strict=True):
        generator[np.ix_(full, ~full)] = rotation
    turn = (generators - generators.mT).reshape(*orbitals.shape[:-2], *generators.shape[1:])
    trials = [orbitals @ scipy.linalg.expm(angle * turn) for angle in _ANGLES]
    minimise(solver, min(trials, key=lambda trial: solver.energy_tot(solver.make_rdm1(trial, occupations))))
    if not solver.converged:
        raise NotConvergedError(
            f"the SCF solution is unstable, and no stable one converged in {solver.max_cycle} cycles"
        )


def minimise(solver: Any, orbitals: ArrayLike) -> None:
    """Run again, downhill from `orbitals`."""
    # DIIS is drawn to any stationary point, so it only finishes what a minimiser began.
    minimiser = solver.newton()
    minimiser.kernel(orbitals, solver.mo_occ)
    solver.kernel(minimiser.make_rdm1())
