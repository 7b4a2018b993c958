"""A fitted kernel expansion, laid out so that one query reads each training site once."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mfjax.multifidelity.core.sites import OnSites, Sites, summed

_GRAIN, _LARGEST_BLOCK = 32, 1024
# Pairs of sites that are held at a time.
_PAIRS = 2**15


class SiteExpansion(eqx.Module):
    """Σ over training frames of c k(query, y) + v · ∇k(query, y), for one part of a kernel.

    The frames' `sites` lie in blocks of one kind each, with their `tangents` for v and c. Without slopes
    there are none, and c is within the weights. A block's kind is `kinds[block_kinds]`.
    """

    kernel: OnSites
    span: tuple[int | None, int | None] = eqx.field(static=True)
    kinds: Int[np.ndarray | Array, " kinds"]
    block_kinds: Int[np.ndarray | Array, " blocks"]
    sites: Float[np.ndarray | Array, "blocks size width"]
    tangents: Float[np.ndarray | Array, "blocks size width"] | None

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
        places = [
            np.resize(np.flatnonzero(flat == kind), n * size) for kind, n in zip(kinds, blocks, strict=True)
        ]
        real = np.concatenate([np.arange(n * size) < count for n, count in zip(blocks, counts, strict=True)])

        def blocked(table: np.ndarray, columns: slice) -> np.ndarray:
            """Repeated sites fill each kind's last block, with zeros in `columns`."""
            rows = table.reshape(len(flat), -1)[np.concatenate(places)]
            rows[~real, columns] = 0
            return rows.reshape(blocks.sum(), size, -1)

        return cls(
            kernel,
            (span.start, span.stop),
            kinds,
            np.repeat(np.arange(len(kinds), dtype=np.int32), blocks),
            blocked(vectors, slice(1)),
            None if tangents is None else blocked(tangents, slice(None)),
        )

    def __call__(self, features: Float[Array, " d"]) -> Float[Array, ""]:
        query = self.kernel.sites(features[slice(*self.span)], first=True)
        places = jnp.tile(jnp.arange(len(query.kinds)), (len(self.kinds), 1))
        if self.kernel.most_alike < len(query.kinds):
            alike = query.kinds[None, :] == self.kinds[:, None]
            places = jax.lax.top_k(alike.astype(jnp.float32), self.kernel.most_alike)[1]
        by_kind = Sites(*(jnp.asarray(part)[places] for part in query))

        def of_block(block: tuple) -> Array:
            kind, sites, tangents = block
            own, kinds = (
                Sites(*(part[kind] for part in by_kind)),
                jnp.full(len(sites), jnp.asarray(self.kinds)[kind]),
            )

            def total(sites: Array) -> Array:
                return summed(self.kernel.inner, own, Sites(kinds, sites))

            return total(sites) if tangents is None else jax.jvp(total, (sites,), (tangents,))[1]

        blocks = self.block_kinds, self.sites, self.tangents
        together = max(_PAIRS // (self.sites.shape[1] * places.shape[1]), 1)
        if len(self.sites) <= together:
            return jax.vmap(of_block)(blocks).sum()
        return jax.lax.map(jax.checkpoint(of_block), blocks).sum()


def _block_size(n_frames: int) -> int:
    """The frames' sites of one kind fill whole blocks with little padding."""
    return _GRAIN * -(-n_frames // (_GRAIN * -(-n_frames // _LARGEST_BLOCK)))
