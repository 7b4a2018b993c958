"""The response of an SCF solution among its frontier orbitals, which is cheap to diagonalise whole.

With c the share of exact exchange, i and j occupied, and a and b empty,

    A = (ε_a - ε_i) δ + c [2 (ia|jb) - (ij|ab)],    B = c [2 (ia|jb) - (ib|ja)].

The eigenvalues of A are excitation energies. A + B is a quarter of the Hessian in real rotations of the
orbitals, and A - B in imaginary ones. That is exact for Hartree-Fock. The rest of a functional's Coulomb term
is taken to cancel its semilocal kernel, so no grid is needed.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from jaxtyping import Float
from pyscf import ao2mo

from mfjax.dft.boundary.private import integrator, stored_integrals

_OCCUPIED, _EMPTY = 8, 20
# The length of the random part of each starting vector.
_NOISE = 0.05


class Channel(NamedTuple):
    """The orbitals of one spin, or of both in a closed shell, and ε_a - ε_i."""

    occupied: Float[np.ndarray, "orbitals occupied"]
    empty: Float[np.ndarray, "orbitals empty"]
    gaps: Float[np.ndarray, "occupied empty"]


def channels(solver: Any) -> list[Channel]:
    energies, occupations = np.atleast_2d(solver.mo_energy, solver.mo_occ)
    orbitals = np.reshape(solver.mo_coeff, (len(energies), -1, energies.shape[1]))
    return [
        Channel(vectors[:, full], vectors[:, ~full], levels[~full][None, :] - levels[full][:, None])
        for vectors, levels, full in zip(orbitals, energies, occupations > 0, strict=True)
    ]


def orbital_gaps(solver: Any) -> Float[np.ndarray, " pairs"]:
    """Those of all channels, end to end. Rotations of the orbitals are listed in the same way."""
    return np.concatenate([channel.gaps.ravel() for channel in channels(solver)])


def frontier_modes(
    solver: Any, count: int, sign: int
) -> tuple[Float[np.ndarray, " modes"], Float[np.ndarray, "modes pairs"]]:
    """Up to `count` of the lowest eigenvalues of A + `sign` B, and their vectors over all orbitals.

    An open shell gets its narrowest gaps as vectors, and zeros for want of an estimate.
    """
    if len(spins := channels(solver)) > 1:
        gaps = orbital_gaps(solver)
        modes = np.argsort(gaps)[:count, None] == np.arange(len(gaps))[None, :]
        return np.zeros(len(modes)), modes.astype(float)
    occupied, empty, gaps = spins[0]
    window = slice(-_OCCUPIED, None), slice(max(_EMPTY, count))
    shape, matrix = gaps[window].shape, np.diag(gaps[window].ravel())
    if share := _exchange_share(solver):
        occupied, empty = occupied[:, window[0]], empty[:, window[1]]
        iajb = _integrals(solver, occupied, empty, occupied, empty)
        coupling = 2 * iajb - _integrals(solver, occupied, occupied, empty, empty).transpose(0, 2, 1, 3)
        coupling += sign * (2 * iajb - iajb.transpose(0, 3, 2, 1))
        matrix += share * coupling.reshape(matrix.shape)
    values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(0, min(count, len(matrix)) - 1))
    modes = np.zeros((len(values), *gaps.shape))
    modes[:, window[0], window[1]] = vectors.T.reshape(-1, *shape)
    return values, modes.reshape(len(values), -1)


def starting_vectors(
    solver: Any, modes: Float[np.ndarray, "modes pairs"]
) -> Float[np.ndarray, "modes pairs"]:
    """Orthonormal vectors near `modes` that hold a little of every symmetry.

    Davidson's method never leaves the symmetries that it starts with, and would miss a lower root of another.
    """
    gaps = orbital_gaps(solver)
    noise = np.random.default_rng(0).normal(size=modes.shape) / (gaps - gaps.min() + 0.2) ** 2
    noise *= _NOISE / np.linalg.norm(noise, axis=1, keepdims=True)
    return np.linalg.qr((modes + noise).T)[0].T


def _exchange_share(solver: Any) -> float:
    """For a range-separated hybrid, the larger of its two shares, which errs towards lower eigenvalues."""
    if not hasattr(solver, "xc"):
        return 1.0
    return float(max(integrator(solver).rsh_and_hybrid_coeff(solver.xc)[1:]))


def _integrals(solver: Any, *orbitals: np.ndarray) -> np.ndarray:
    if fitting := getattr(solver, "with_df", None):
        flat = fitting.ao2mo(orbitals, compact=False)
    else:
        stored = stored_integrals(solver)
        flat = ao2mo.general(solver.mol if stored is None else stored, orbitals, compact=False)
    return np.asarray(flat).reshape([block.shape[1] for block in orbitals])
