"""A fitted kernel expansion, laid out so that one query reads each training site once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mfjax.multifidelity.core.kernels import Euclidean, Kernel
from mfjax.multifidelity.core.sites import OnSites, Sites, summed

_GRAIN, _LARGEST_BLOCK = 32, 1536
# Pairs of sites that are held at a time.
_PAIRS = 2**15


class _Block(NamedTuple):
    """Sites of one kind, with their `tangents` for v and c. Without slopes, c is within the weights."""

    sites: Float[np.ndarray | Array, "*blocks size width"]
    tangents: Float[np.ndarray | Array, "*blocks size width"] | None

    def __call__(self, inner: Kernel, query: Array) -> Array:
        def total(sites: Any) -> Array:
            return summed(inner, *(Sites(jnp.ones(len(part), int), part) for part in (query, sites)))

        return (
            total(self.sites) if self.tangents is None else jax.jvp(total, (self.sites,), (self.tangents,))[1]
        )


class _EuclideanBlock(NamedTuple):
    """The same for g(|x - y|²), as Σ c g + g' u · (x - y), with all that needs no query worked out."""

    centre: Float[np.ndarray | Array, "*blocks 1 d"]
    y: Float[np.ndarray | Array, "*blocks d size"]
    u: Float[np.ndarray | Array, "*blocks d size"] | None
    c: Float[np.ndarray | Array, "*blocks 1 size"]
    yy: Float[np.ndarray | Array, "*blocks 1 size"]
    yu: Float[np.ndarray | Array, "*blocks 1 size"] | None

    @classmethod
    def of(cls, sites: np.ndarray, tangents: np.ndarray | None) -> "_EuclideanBlock":
        centre = sites[:, :, 1:].mean(axis=1, keepdims=True)
        weights, y = sites[:, :, :1].mT, np.ascontiguousarray((sites[:, :, 1:] - centre).mT)
        if tangents is None:
            return cls(centre, y, None, weights, (y * y).sum(axis=1, keepdims=True), None)
        u = -2 * weights * tangents[:, :, 1:].mT
        return cls(centre, y, u, tangents[:, :, :1].mT, *((y * v).sum(axis=1, keepdims=True) for v in (y, u)))

    def __call__(self, inner: Kernel, query: Array) -> Array:
        assert isinstance(inner, Euclidean)
        weights, x = query[:, :1], query[:, 1:] - self.centre
        squares = (
            (x * x).sum(axis=1, keepdims=True) + self.yy - 2 * jnp.matmul(x, self.y, precision="highest")
        )
        if self.u is None or self.yu is None:
            return jnp.sum(weights * self.c * inner.of_squares(squares))
        g, slope = jax.jvp(
            inner.of_squares, (squares,), (jnp.matmul(x, self.u, precision="highest") - self.yu,)
        )
        return jnp.sum(weights * (self.c * g + slope))


class SiteExpansion(eqx.Module):
    """Σ over training frames of c k(query, y) + v · ∇k(query, y), for one part of a kernel.

    The frames' sites lie in `blocks`, and a block's kind is `kinds[block_kinds]`.
    """

    kernel: OnSites
    span: tuple[int | None, int | None] = eqx.field(static=True)
    size: int = eqx.field(static=True)
    kinds: Int[np.ndarray | Array, " kinds"]
    block_kinds: Int[np.ndarray | Array, " blocks"]
    blocks: _Block | _EuclideanBlock

    @classmethod
    def of(
        cls,
        kernel: OnSites,
        span: slice,
        features: Float[np.ndarray, "frames d"],
        shares: Float[np.ndarray, " frames"],
        slopes: Float[np.ndarray, "frames d"] | None,
    ) -> "SiteExpansion":
        sites = kernel.sites(features[:, span], first=False)
        tangents = None if slopes is None else kernel.tangents(sites, slopes[:, span], shares, first=False)
        vectors = np.array(sites.vectors)
        if tangents is None:
            vectors[:, :, 0] *= shares[:, None]
        flat, size = np.ravel(sites.kinds), _block_size(len(features))
        kinds, counts = np.unique_counts(flat[flat > 0])
        blocks = -(-counts // size)
        places = [np.resize(np.flatnonzero(flat == k), n * size) for k, n in zip(kinds, blocks, strict=True)]
        real = np.concatenate([np.arange(n * size) < count for n, count in zip(blocks, counts, strict=True)])

        def blocked(table: np.ndarray, columns: slice) -> np.ndarray:
            """Repeated sites fill each kind's last block, with zeros in `columns`."""
            rows = table.reshape(len(flat), -1)[np.concatenate(places)]
            rows[~real, columns] = 0
            return rows.reshape(blocks.sum(), size, -1)

        lay_out = _EuclideanBlock.of if isinstance(kernel.inner, Euclidean) else _Block
        laid_out = lay_out(
            blocked(vectors, slice(1)), None if tangents is None else blocked(tangents, slice(None))
        )
        return cls(
            kernel, (span.start, span.stop), size, kinds, np.repeat(np.arange(len(kinds)), blocks), laid_out
        )

    def __call__(self, features: Float[Array, " d"]) -> Float[Array, ""]:
        return self._over_blocks(
            jax.checkpoint(lambda *pair: self._value(*pair)), self._by_block(features)
        ).sum()

    def value_and_gradient(self, features: Float[Array, " d"]) -> tuple[Float[Array, ""], Float[Array, " d"]]:
        """In one pass over the blocks, where `jax.grad` of the call takes two."""
        queries, pull_back = jax.vjp(self._by_block, features)
        values, gradients = self._over_blocks(jax.value_and_grad(self._value), queries)
        return values.sum(), pull_back(gradients)[0]

    def _value(self, query: Array, block: _Block | _EuclideanBlock) -> Array:
        return block(self.kernel.inner, query)

    def _by_block(self, features: Float[Array, " d"]) -> Float[Array, "blocks alike width"]:
        """The query's sites of each block's kind, filled up with others of no weight."""
        query = self.kernel.sites(features[slice(*self.span)], first=True)
        alike = jnp.asarray(query.kinds)[None, :] == jnp.asarray(self.kinds)[:, None]
        places = jnp.argsort(~alike, axis=1)[:, : self.kernel.most_alike]
        vectors = jnp.asarray(query.vectors)[places]
        weights = jnp.where(jnp.take_along_axis(alike, places, axis=1)[:, :, None], vectors[:, :, :1], 0)
        return jnp.concatenate([weights, vectors[:, :, 1:]], axis=2)[self.block_kinds]

    def _over_blocks(self, function: Callable[[Array, Any], Any], queries: Array) -> Any:
        if len(queries) * queries.shape[1] * self.size <= _PAIRS:
            return jax.vmap(function)(queries, self.blocks)
        return jax.lax.map(lambda pair: function(*pair), (queries, self.blocks))


def _block_size(n_frames: int) -> int:
    """The frames' sites of one kind fill whole blocks with little padding."""
    return _GRAIN * -(-n_frames // (_GRAIN * -(-n_frames // _LARGEST_BLOCK)))
