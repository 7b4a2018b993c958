"""Kernels between frames that are sums over pairs of their sites, such as atoms or bonds.

    k(x, y) = Σ wₐ w_b inner(xₐ, y_b),  over the sites a of x and b of y that are of one kind

A site is the vector of its weight w and its features. Padding has the kind 0 and the weight 0.
"""

import abc
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from mfjax.multifidelity.core.kernels import Kernel
from mfjax.runtime.devices import on_cpu


class Sites(NamedTuple):
    kinds: Int[np.ndarray | Array, "*sites"]
    vectors: Float[np.ndarray | Array, "*sites _width"]


class OnSites(Kernel):
    """A kernel of that form."""

    inner: Kernel

    @abc.abstractmethod
    def sites(self, x: Float[np.ndarray | Array, "*rows d"], *, first: bool, weight: float = 1.0) -> Sites:
        """The sites of each row of the `first` side or the second. With `weight=0` they are linear in `x`."""

    @property
    @abc.abstractmethod
    def most_alike(self) -> int:
        """The most sites of one kind that a row has."""

    def tangents(
        self,
        sites: Sites,
        slopes: Float[np.ndarray, "*rows d"],
        shares: Float[np.ndarray, "*rows"],
        *,
        first: bool,
    ) -> Float[np.ndarray, "*rows sites width"]:
        """The change of `sites` that stands for `shares` of the value, plus the slope of these features."""
        tangents = np.array(self.sites(slopes, first=first, weight=0.0).vectors)
        tangents[..., 0] += shares[..., None] * sites.vectors[..., 0]
        return tangents


class Whole(OnSites):
    """`inner` itself: a row is one site."""

    def matrix(self, x: Float[ArrayLike, "m d"], y: Float[ArrayLike, "n d"]) -> Float[Array, "m n"]:
        return self.inner.matrix(x, y)

    def sites(self, x: Float[np.ndarray | Array, "*rows d"], *, first: bool, weight: float = 1.0) -> Sites:
        return of_one_kind(x[..., None, :], weight)

    @property
    def most_alike(self) -> int:
        return 1


def of_one_kind(features: Float[np.ndarray | Array, "*rows sites d"], weight: float) -> Sites:
    """Sites that share `weight` equally."""
    xp: Any = features.__array_namespace__()
    weights = xp.full_like(features[..., :1], weight / features.shape[-2])
    return Sites(xp.ones(features.shape[:-1], np.int32), xp.concat([weights, features], axis=-1))


class _Block(NamedTuple):
    kinds: Array
    owners: Array
    weights: Array
    features: Array


class OverSites(OnSites):
    """For rows that hold `width` numbers for each site: its kind, its weight and its features."""

    width: int = eqx.field(static=True)
    most: int = eqx.field(static=True)

    def sites(self, x: Float[np.ndarray | Array, "*rows d"], *, first: bool, weight: float = 1.0) -> Sites:
        table = x.reshape(*x.shape[:-1], -1, self.width)
        return Sites(table[..., 0].astype(np.int32), table[..., 1:])

    @property
    def most_alike(self) -> int:
        return self.most

    def matrix(self, x: Float[ArrayLike, "m d"], y: Float[ArrayLike, "n d"]) -> Float[Array, "m n"]:
        x, y = jnp.asarray(x), jnp.asarray(y)
        columns = self._blocks(y)

        @jax.checkpoint
        def add_rows(total: Array, a: _Block) -> tuple[Array, None]:
            @jax.checkpoint
            def add_columns(part: Array, b: _Block) -> tuple[Array, None]:
                def add(part: Array) -> Array:
                    weights = jnp.where(b.kinds[:, None] == a.kinds[None, :], b.weights[:, None], 0)
                    return part.at[b.owners].add(weights * self.inner.matrix(b.features, a.features))

                # Sites are sorted by kind, so most pairs of blocks share none and are skipped.
                least = jnp.maximum(jnp.maximum(a.kinds[-1], b.kinds[-1]), 1)
                shared = least <= jnp.minimum(a.kinds[0], b.kinds[0])
                return jax.lax.cond(shared, add, lambda part: part, part), None

            part = jax.lax.scan(add_columns, jnp.zeros((len(y), len(a.owners)), x.dtype), columns)[0]
            return total.at[a.owners].add(a.weights[:, None] * part.T), None

        return jax.lax.scan(add_rows, jnp.zeros((len(x), len(y)), x.dtype), self._blocks(x))[0]

    def points(self, x: Float[np.ndarray, "m d"]) -> Float[np.ndarray, "points _width"]:
        table = x.reshape(-1, self.width)
        return table[table[:, 0] > 0, 2:]

    def _blocks(self, rows: Float[Array, "m d"]) -> _Block:
        """The sites of all `rows` in equal blocks, from the highest kind down to the padding."""
        table = rows.reshape(-1, self.width)
        size = min(len(table), 256 if on_cpu() else 4096)
        table = jnp.pad(table, [(0, -len(table) % size), (0, 0)])
        kinds = table[:, 0].astype(jnp.int32)
        order = jnp.argsort(-kinds).reshape(-1, size)
        owners = jnp.minimum(order // (rows.shape[1] // self.width), len(rows) - 1)
        return _Block(kinds[order], owners, table[order, 1], table[order, 2:])


class Sum(Kernel):
    """The sum of `parts`, each of which reads one of the `spans` of a row's columns."""

    parts: tuple[OnSites, ...]
    spans: tuple[tuple[int, int], ...] = eqx.field(static=True)

    def matrix(self, x: Float[ArrayLike, "m d"], y: Float[ArrayLike, "n d"]) -> Float[Array, "m n"]:
        x, y = jnp.asarray(x), jnp.asarray(y)
        return jnp.sum(jnp.stack([part.matrix(x[:, own], y[:, own]) for part, own in parts_of(self)]), axis=0)


def parts_of(kernel: Kernel) -> list[tuple[OnSites, slice]]:
    """Any kernel as a sum of kernels on sites, each with the columns that it reads."""
    if isinstance(kernel, Sum):
        return [(part, slice(*span)) for part, span in zip(kernel.parts, kernel.spans, strict=True)]
    return [(kernel if isinstance(kernel, OnSites) else Whole(kernel), slice(None))]


def summed(inner: Kernel, a: Sites, b: Sites) -> Float[Array, ""]:
    """The kernel between two lists of sites."""
    values = inner.matrix(a.vectors[:, 1:], b.vectors[:, 1:])
    weights = a.vectors[:, :1] * b.vectors[None, :, 0]
    return jnp.sum(jnp.where(a.kinds[:, None] == b.kinds[None, :], weights * values, 0))
