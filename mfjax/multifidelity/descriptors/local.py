"""Each atom's surroundings in two- and three-body terms, and a kernel summed over pairs of like atoms."""

from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.descriptors.base import Descriptor, separations
from mfjax.runtime.devices import on_cpu


class _Shells(NamedTuple):
    """`bells` Gaussians in log r, over r to `power`, that fade out at `cutoff` Å, for `traits` traits."""

    bells: int
    cutoff: float
    power: float
    traits: int

    def __call__(
        self, distances: Float[Array, "atoms atoms"], traits: Float[Array, "atoms atoms _all"]
    ) -> Float[Array, "atoms atoms channels"]:
        centres, spacing = np.linspace(np.log(0.95), np.log(0.8 * self.cutoff), self.bells, retstep=True)
        bells = jnp.exp(-0.5 * ((jnp.log(distances)[:, :, None] - centres[None, None]) / spacing) ** 2)
        fade = (distances < self.cutoff) * jnp.cos(np.pi / 2 * distances / self.cutoff) ** 2
        radial = bells * (fade / distances**self.power)[:, :, None]
        return (radial[:, :, :, None] * traits[:, :, None, : self.traits]).reshape(*distances.shape, -1)


# Chosen by leave-one-out error on training molecules of QM7b.
_PAIRS, _TRIPLES, _TRIPLE_WEIGHT = _Shells(10, 4.5, 1.8, 5), _Shells(2, 3.2, 1.0, 3), 0.5
_UPPER = np.triu_indices(_TRIPLES.bells * _TRIPLES.traits)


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


class Local(Descriptor):
    """For each atom in turn: its atomic number, radial sums over neighbours, and angular sums over pairs.

    The features are smooth, and `kernel` ignores their order. Atoms over 4.5 Å apart do not see each other.
    """

    kernels: ClassVar[tuple[str, ...]] = ("gaussian",)

    def __call__(
        self, numbers: Int[Array, " atoms"], positions: Float[Array, "atoms 3"]
    ) -> Float[Array, " d"]:
        real, distances, units = separations(numbers, positions)
        traits = real[:, :, None] * jnp.asarray(_TRAITS)[numbers][None]
        channels = _TRIPLES(distances, traits)
        # Σⱼₖ aⱼ bₖ cosᵖθⱼₖ is the product of two sums over neighbours, since cosᵖθ = uⱼ^⊗p · uₖ^⊗p.
        alone, tensors, powers = jnp.einsum("ija,ijb->iab", channels, channels), units, []
        for _ in range(3):
            moments = jnp.einsum("ija,ijt->iat", channels, tensors)
            powers.append(jnp.einsum("iat,ibt->iab", moments, moments) - alone)
            tensors = (tensors[:, :, :, None] * units[:, :, None, :]).reshape(*real.shape, -1)
        totals = channels.sum(axis=1)
        every = totals[:, :, None] * totals[:, None, :] - alone
        # cos θ, cos 2θ and cos 3θ. An entry off the diagonal stands for two.
        harmonics = powers[0], 2 * powers[1] - every, 4 * powers[2] - 3 * powers[0]
        weights = _TRIPLE_WEIGHT * np.where(np.equal(*_UPPER), 1, np.sqrt(2))[None]
        triples = [weights * harmonic[:, *_UPPER] for harmonic in harmonics]
        return jnp.hstack([numbers[:, None], _PAIRS(distances, traits).sum(axis=1), *triples]).ravel()

    def kernel(self, inner: Kernel) -> Kernel:
        return OverAtoms(inner, 1 + _PAIRS.bells * _PAIRS.traits + 3 * len(_UPPER[0]))


class _Atoms(NamedTuple):
    numbers: Array
    owners: Array
    features: Array


class OverAtoms(Kernel):
    """The sum of `inner` over all pairs of atoms of one element, one from each frame.

    A row holds `width` numbers per atom: the atomic number, which is zero for padding, then the features.
    """

    inner: Kernel
    width: int = eqx.field(static=True)

    def matrix(self, x: Float[ArrayLike, "m d"], y: Float[ArrayLike, "n d"]) -> Float[Array, "m n"]:
        x, y = jnp.asarray(x), jnp.asarray(y)
        columns = self._blocks(y)

        @jax.checkpoint
        def add_rows(total: Array, a: _Atoms) -> tuple[Array, None]:
            @jax.checkpoint
            def add_columns(part: Array, b: _Atoms) -> tuple[Array, None]:
                def add(part: Array) -> Array:
                    alike = (b.numbers[:, None] == a.numbers[None, :]) & (b.numbers[:, None] > 0)
                    return part.at[b.owners].add(alike * self.inner.matrix(b.features, a.features))

                # Atoms are sorted by element, so most pairs of blocks share none and are skipped.
                least = jnp.maximum(jnp.maximum(a.numbers[-1], b.numbers[-1]), 1)
                shared = least <= jnp.minimum(a.numbers[0], b.numbers[0])
                return jax.lax.cond(shared, add, lambda part: part, part), None

            part = jax.lax.scan(add_columns, jnp.zeros((len(y), len(a.owners)), x.dtype), columns)[0]
            return total.at[a.owners].add(part.T), None

        return jax.lax.scan(add_rows, jnp.zeros((len(x), len(y)), x.dtype), self._blocks(x))[0]

    def points(self, x: Float[np.ndarray, "m d"]) -> Float[np.ndarray, "points _width"]:
        atoms = x.reshape(-1, self.width)
        return atoms[atoms[:, 0] > 0, 1:]

    def _blocks(self, rows: Float[Array, "m d"]) -> _Atoms:
        """The atoms of all `rows` in equal blocks, from the heaviest down to the padding."""
        atoms = rows.reshape(-1, self.width)
        size = min(len(atoms), 256 if on_cpu() else 4096)
        atoms = jnp.pad(atoms, [(0, -len(atoms) % size), (0, 0)])
        numbers = atoms[:, 0].astype(jnp.int32)
        order = jnp.argsort(-numbers).reshape(-1, size)
        owners = jnp.minimum(order // (rows.shape[1] // self.width), len(rows) - 1)
        return _Atoms(numbers[order], owners, atoms[order, 1:])
