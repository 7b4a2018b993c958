"""Global SLATM (Huang and von Lilienfeld, Nat. Chem. 12, 945), on qmllib's grids."""

from collections import Counter
from itertools import combinations_with_replacement
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mfjax.errors import MfjaxError
from mfjax.multifidelity.descriptors.base import Descriptor, separations

_CUTOFF, _WIDTH, _STEP = 4.8, 0.05, 0.03
_MOST_ATOMS = 100  # it holds a spectrum for every triple
_RADII = np.linspace(0.1, _CUTOFF, 157)
_ANGLES = np.radians(np.linspace(-20, 200, 128))


class Slatm(Descriptor):
    """For each of `terms`: the nuclear charge, a spectrum of London terms, or one of three-body terms.

    It ignores the order of the atoms, and jumps where a distance crosses the cutoff of 4.8 Å.
    """

    kernels: ClassVar[tuple[str, ...]] = ("laplacian",)

    @property
    def terms(self) -> list[tuple[int, ...]]:
        """The elements, their pairs, and the triples that have room, with an angle's vertex in the middle."""
        pairs = list(combinations_with_replacement(self.elements, 2))
        room = Counter(dict(zip(self.elements, self.counts, strict=True)))
        triples = [(a, vertex, b) for vertex in self.elements for a, b in pairs]
        return [*((z,) for z in self.elements), *pairs, *(t for t in triples if Counter(t) <= room)]

    @property
    def batch_size(self) -> int:
        return int(np.clip(2**16 // self.n_atoms**3, 1, 128))

    def __call__(
        self, numbers: Int[Array, " atoms"], positions: Float[Array, "atoms 3"]
    ) -> Float[Array, " d"]:
        if len(numbers) > _MOST_ATOMS:
            raise MfjaxError(
                f"SLATM takes up to {_MOST_ATOMS} atoms, and a frame has {len(numbers)}. Use local."
            )
        real, distances, units = separations(numbers, positions)
        near, charges = real & (distances <= _CUTOFF), numbers.astype(positions.dtype)
        i, k = np.triu_indices(len(numbers), 1)
        london = (near[i, k] * charges[i] * charges[k])[:, None] * _smeared(distances[i, k], _RADII)
        pairs = self._by_term(london, numbers[i], numbers[k]) / _RADII[None] ** 6

        j = np.repeat(np.arange(len(numbers)), len(i))
        i, k = np.tile(i, len(numbers)), np.tile(k, len(numbers))

        def cosine(vertex: np.ndarray, a: np.ndarray, b: np.ndarray) -> Array:
            return (units[vertex, a] * units[vertex, b]).sum(axis=1)

        # An angle has no slope at 0 and π, so it is given none there.
        squares = (jnp.cross(units[j, i], units[j, k]) ** 2).sum(axis=1)
        sines = jnp.where(squares > 0, jnp.sqrt(jnp.where(squares > 0, squares, 1)), 0)
        close = near[i, j] & near[j, k] & near[i, k]
        angles = jnp.arctan2(sines, jnp.where(close, cosine(j, i, k), 1))
        sides = distances[i, j] * distances[j, k] * distances[i, k]
        strengths = close * charges[i] * charges[j] * charges[k] / (3 * sides**3)
        shapes = 1 + (cosine(i, j, k) * cosine(k, i, j))[:, None] * np.cos(_ANGLES)[None]
        spectra = strengths[:, None] * shapes * _smeared(angles, _ANGLES)
        triples = self._by_term(spectra, numbers[i], numbers[j], numbers[k])

        singles = (charges[:, None] * (numbers[:, None] == np.array([self.elements]))).sum(axis=0)
        return jnp.concatenate([singles, pairs.ravel(), triples.ravel()])

    def _by_term(self, spectra: Float[Array, "groups grid"], *atoms: Array) -> Float[Array, "terms grid"]:
        """Add up the spectra whose atoms make the same term, read forwards or backwards."""
        terms = [term for term in self.terms if len(term) == len(atoms)]
        places = np.full((max(self.elements) + 1,) * len(atoms), len(terms))
        for place, term in enumerate(terms):
            places[term] = places[term[::-1]] = place
        return jax.ops.segment_sum(spectra, jnp.asarray(places)[atoms], len(terms) + 1)[:-1]


def _smeared(
    values: Float[Array, " groups"], grid: Float[np.ndarray, " grid"]
) -> Float[Array, "groups grid"]:
    return jnp.exp(-0.5 * ((values[:, None] - grid[None]) / _WIDTH) ** 2) * (
        _STEP / _WIDTH / np.sqrt(2 * np.pi)
    )
