"""The differences in energy that forces alone imply: minus the work that they do between frames.

A Gaussian process learns one molecule's surface from its forces. Between close frames that is the trapezoid
rule, and between remote ones its covariance says how little the forces tell. It is plain NumPy with fixed
hyperparameters, so it compiles nothing and needs no JAX setting. It never sees an energy.
"""

import numpy as np
from ase.data import covalent_radii
from jaxtyping import Float, Int
from scipy.linalg import cho_factor, cho_solve

# The kernel is Matérn 5/2 in q = √((Rᵢ + Rⱼ) / rᵢⱼ), with covalent radii R. On a few frames of ethanol, that
# root leaves two thirds of the variance that inverse distances leave.
_LENGTH_SCALE = 4.0
_FORCE_NOISE = 1e-5  # as a share of a force's variance


def implied_energies(
    numbers: Int[np.ndarray, " atoms"],
    positions: Float[np.ndarray, "frames atoms 3"],
    forces: Float[np.ndarray, "frames atoms 3"],
) -> tuple[Float[np.ndarray, " frames"], Float[np.ndarray, "frames frames"]]:
    """The mean and covariance of the frames' energies given their forces. Only differences mean anything."""
    radii, atoms = covalent_radii[numbers], np.arange(len(numbers))
    vectors = positions[:, :, None] - positions[:, None]
    distances = np.linalg.norm(vectors, axis=-1)
    distances[:, atoms, atoms] = np.inf
    coordinates = np.sqrt((radii[:, None] + radii[None]) / distances)
    slopes = -(coordinates / distances**2 / 2)[..., None] * vectors  # ∂qᵢⱼ / ∂xᵢ

    # Frames a and b are `apart` by d, in which every pair of atoms occurs twice. With k a function of |d|²,
    # ∂k / ∂q(b) = -2 k' d and ∂²k / ∂q(a) ∂q(b) = -2 k' I - 4 k'' d dᵀ.
    apart = coordinates[:, None] - coordinates[None]
    prior, first, second = _matern((apart**2).sum(axis=(2, 3)) / 2)
    along = np.einsum("abij,aijx->abix", apart, slopes)
    cross = np.einsum("ab,abix->aixb", 2 * first, along).reshape(forces.size, -1)
    gram = np.einsum("ab,aijx,bijy->aixbjy", 2 * first, slopes, slopes)
    gram[:, atoms, :, :, atoms] = -gram.sum(axis=4).swapaxes(0, 1)
    gram += np.einsum("ab,abix,bajy->aixbjy", 4 * second, along, along)
    gram = gram.reshape(forces.size, -1)

    factor = cho_factor(gram + _FORCE_NOISE * gram.diagonal().mean() * np.eye(len(gram)))
    weights = cho_solve(factor, -forces.ravel())
    amplitude = weights @ gram @ weights / len(weights)
    return weights @ cross, amplitude * (prior - cross.T @ cho_solve(factor, cross))


def _matern(squares: Float[np.ndarray, "frames frames"]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The kernel, and its first two derivatives in the squared distance."""
    rate = 5 / _LENGTH_SCALE**2
    a = np.sqrt(rate * squares)
    decay = np.exp(-a)
    return (1 + a + a**2 / 3) * decay, -rate / 6 * (1 + a) * decay, rate**2 / 12 * decay
