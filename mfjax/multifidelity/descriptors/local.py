"""Each atom's surroundings in two- and three-body terms, and a kernel summed over pairs of like atoms."""

from itertools import product
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.special import factorial

from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.core.sites import OverSites
from mfjax.multifidelity.descriptors.base import Descriptor, separations


class Shells(NamedTuple):
    """`bells` Gaussians in log r, over r to `power`, that fade out at `cutoff` Å, for `traits` traits.

    Their `breadth` is in units of their spacing.
    """

    bells: int
    cutoff: float
    power: float
    traits: int
    breadth: float = 1.0


# Chosen by leave-one-out error on training molecules of QM7b.
_PAIRS, _TRIPLES, _TRIPLE_WEIGHT = Shells(10, 4.5, 1.8, 5), Shells(2, 3.2, 1.0, 3), 0.5
_CHEBYSHEV = np.array([[0, 1, 0, 0], [-1, 0, 2, 0], [0, -3, 0, 4]])  # cos θ, cos 2θ and cos 3θ


def _traits() -> Float[np.ndarray, "119 5"]:
    """Five numbers for each element, from its column and row, so that the width suits any set of them."""
    numbers, closed = np.arange(119), np.array([-6, 2, 10, 18, 36, 54, 86, 118])
    row = np.searchsorted(closed, numbers)
    gained, missing = numbers - closed[row - 1], closed[row] - numbers
    # The d and f blocks lie between the columns 2 and 3.
    inner = 2 + (gained - 2) / (gained + missing - 7)
    column = np.where(gained <= 2, gained, np.where(missing < 6, 8 - missing, inner))
    turn = 0.7 * (column - 4)
    heavy = [0 * turn, np.cos(turn), np.sin(turn), -0.35 * np.cos(np.pi * column), row - 2]
    return np.vstack([np.eye(2, 5, -1), np.transpose(heavy)[2:]])


_TRAITS = _traits()


class Neighbours(NamedTuple):
    """From each atom to each other: the distance, the direction, and the other's traits, zero for padding."""

    distances: Float[Array, "atoms atoms"]
    units: Float[Array, "atoms atoms 3"]
    traits: Float[Array, "atoms atoms 5"]

    @classmethod
    def of(cls, numbers: Int[Array, " atoms"], positions: Float[Array, "atoms 3"]) -> "Neighbours":
        real, distances, units = separations(numbers, positions)
        return cls(distances, units, real[:, :, None] * jnp.asarray(_TRAITS)[numbers][None])

    def channels(self, shells: Shells) -> Float[Array, "atoms atoms channels"]:
        r, cutoff = self.distances, shells.cutoff
        centres, spacing = np.linspace(np.log(0.95), np.log(0.8 * cutoff), shells.bells, retstep=True)
        bells = jnp.exp(
            -0.5 * ((jnp.log(r)[:, :, None] - centres[None, None]) / (shells.breadth * spacing)) ** 2
        )
        fade = (r < cutoff) * jnp.cos(np.pi / 2 * r / cutoff) ** 2
        radial = bells * (fade / r**shells.power)[:, :, None]
        return (radial[:, :, :, None] * self.traits[:, :, None, : shells.traits]).reshape(*r.shape, -1)

    def angular_sums(
        self, shells: Shells, cubics: Float[np.ndarray, "cubics 4"]
    ) -> Float[Array, "atoms sums"]:
        """Σ aⱼ bₖ p(cos θⱼₖ) over pairs of neighbours, for each cubic p and each pair of channels."""
        # Σⱼₖ aⱼ bₖ cosⁿθⱼₖ is the product of two sums over neighbours, since cosⁿθ = uⱼ^⊗n · uₖ^⊗n.
        channels, (x, y, z) = self.channels(shells), jnp.split(self.units, 3, axis=2)
        first, second, third = (f[0] + x * f[1] + y * f[2] + z * f[3] for f in _FACTORS[:, :, None, None])
        moments = channels.mT @ (first * second * third)
        alone, (a, b) = channels.mT @ channels, np.triu_indices(channels.shape[2])
        weights = cubics[:, np.sum(_POWERS, axis=1)] * _MULTIPLICITIES[None]
        sums = jnp.einsum("iat,pt,ibt->ipab", moments, weights, moments)
        sums -= cubics.sum(axis=1)[None, :, None, None] * alone[:, None]
        # An entry off the diagonal stands for two.
        return (sums[:, :, a, b] * np.where(a == b, 1, 2**0.5)[None, None]).reshape(len(sums), -1)


_POWERS = [powers for powers in product(range(4), repeat=3) if sum(powers) <= 3]
# Which of 1, x, y and z is each of the three factors of those monomials.
_FACTORS = np.eye(4)[[np.repeat(range(4), [3 - sum(p), *p]) for p in _POWERS]].transpose(1, 2, 0)
_MULTIPLICITIES = factorial(np.sum(_POWERS, axis=1)) / factorial(_POWERS).prod(axis=1)


def atom_sites(
    numbers: Int[Array, " atoms"], features: Float[Array, "atoms _d"]
) -> Float[Array, "atoms _width"]:
    """As `OverSites` reads them."""
    return jnp.column_stack([numbers, numbers > 0, features])


class Local(Descriptor):
    """For each atom in turn: its atomic number, radial sums over neighbours, and angular sums over pairs.

    The features are smooth, and `kernel` ignores their order. Atoms over 4.5 Å apart do not see each other.
    """

    kernels: ClassVar[tuple[str, ...]] = ("gaussian",)
    width: ClassVar[int] = 2 + 113

    def __call__(
        self, numbers: Int[Array, " atoms"], positions: Float[Array, "atoms 3"]
    ) -> Float[Array, " d"]:
        around = Neighbours.of(numbers, positions)
        triples = around.angular_sums(_TRIPLES, _TRIPLE_WEIGHT * _CHEBYSHEV)
        return atom_sites(numbers, jnp.hstack([around.channels(_PAIRS).sum(axis=1), triples])).ravel()

    def kernel(self, inner: Kernel) -> Kernel:
        return OverSites(inner, self.width, max(self.counts, default=0))
