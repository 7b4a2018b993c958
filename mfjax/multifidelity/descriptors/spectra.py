"""The power spectrum of each atom's neighbours, mixed down to a fixed number of features."""

from functools import cache

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mfjax.multifidelity.descriptors.local import Neighbours, Shells

N_FEATURES = 96
# Chosen by the likelihood of 50 frames with forces from the training files of rMD17.
_PAIRS, _TRIPLES = Shells(8, 4.5, 0.0, 5, 0.85), Shells(5, 4.5, 0.0, 5, 0.85)
_LEGENDRE = np.array([[2, 0, 0, 0], [0, 2, 0, 0], [-1, 0, 3, 0], [0, -3, 0, 5]]) / 2
_DEGREE_WEIGHTS = (2 * np.arange(4) + 1) ** 0.25


def power_spectra(
    numbers: Int[Array, " atoms"], positions: Float[Array, "atoms 3"]
) -> Float[Array, "atoms features"]:
    """Σⱼ aⱼ, and Σⱼₖ aⱼ bₖ Pₗ(cos θⱼₖ) for l ≤ 3, over radial functions a and b of the neighbours."""
    around = Neighbours.of(numbers, positions)
    angular = around.angular_sums(_TRIPLES, _DEGREE_WEIGHTS[:, None] * _LEGENDRE)
    whole = jnp.hstack([around.channels(_PAIRS).sum(axis=1), angular])
    return whole @ jnp.asarray(_mixing(whole.shape[1]))


@cache
def _mixing(count: int) -> Float[np.ndarray, "count features"]:
    """A random projection, which nearly keeps distances. NumPy never changes what `RandomState` draws."""
    return np.random.RandomState(0).standard_normal((count, N_FEATURES)) / count**0.5
