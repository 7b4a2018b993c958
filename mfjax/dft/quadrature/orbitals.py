"""Contracted Gaussian orbitals and their gradients, evaluated in JAX."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, reduce
from math import prod
from operator import add
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int
from pyscf import gto

# x, y and z are separate arrays: XLA does not vectorise a loop that reads them from one.
Points = tuple[Float[Array, " _"], ...]
Polynomial = dict[tuple[int, ...], float]


class Shells(eqx.Module):
    """All shells of one angular momentum. Padding has zero coefficients."""

    centres: Points
    primitives: Int[Array, "depth shells"]
    coefficients: Float[Array, "depth shells"]
    first_orbital: Int[Array, " shells"]


class Basis(eqx.Module):
    """Primitive Gaussians, and the shells that contract them, listed by angular momentum."""

    centres: Points
    exponents: Float[Array, " primitives"]
    shells: tuple[Shells, ...]

    def rows(self) -> Int[Array, " rows"]:
        """The orbital, in PySCF's order, behind each row of `values`."""
        return jnp.concatenate(
            [group.first_orbital + m for ell, group in enumerate(self.shells) for m in range(2 * ell + 1)]
        )

    def at(self, positions: Float[Array, "atoms 3"], orbital_atoms: Int[Array, " n"]) -> "Basis":
        groups, owners = [], jnp.zeros(len(self.exponents), orbital_atoms.dtype)
        for group in self.shells:
            atoms = orbital_atoms[group.first_orbital]
            owners = owners.at[group.primitives].max(jnp.broadcast_to(atoms, group.primitives.shape))
            groups.append(replace(group, centres=tuple(positions[atoms].T)))
        return Basis(tuple(positions[owners].T), self.exponents, tuple(groups))

    def gaussians(self, points: Points, dtype: DTypeLike = float) -> Float[Array, "primitives points"]:
        return jnp.exp(
            -self.exponents.astype(dtype)[:, None] * squared_distances(points, self.centres, dtype)
        )

    def values(self, points: Points, dtype: DTypeLike = float) -> list[Float[Array, "rows points"]]:
        """φ, ∂φ/∂x, ∂φ/∂y and ∂φ/∂z. With φ = R(r²) Y(r), ∇φ = 2 R' Y r + R ∇Y."""
        gaussians, rates = self.gaussians(points, dtype), -2 * self.exponents.astype(dtype)
        blocks = []
        for ell, group in enumerate(self.shells):
            norm, harmonics = _solid_harmonics(ell)
            terms = [
                (c[:, None] * gaussians.at[k].get(mode="promise_in_bounds"), rates[k][:, None])
                for c, k in zip((norm * group.coefficients).astype(dtype), group.primitives, strict=True)
            ]
            radial, slope = total([t for t, _ in terms]), total([t * a for t, a in terms])
            offsets = _offsets(points, group.centres, dtype)
            for harmonic in harmonics:
                outward = _times(slope, harmonic, offsets)
                gradient = [
                    total(
                        [outward * d, *([_times(radial, p, offsets)] if (p := _along(harmonic, k)) else [])]
                    )
                    for k, d in enumerate(offsets)
                ]
                blocks.append([_times(radial, harmonic, offsets), *gradient])
        return [jnp.concatenate(component) for component in zip(*blocks, strict=True)]


def total(terms: Iterable[Any]) -> Any:
    """`sum`, without the addition of zero that XLA would keep."""
    return reduce(add, terms)


def _offsets(points: Points, centres: Points, dtype: DTypeLike) -> list[Array]:
    # Rounding after the subtraction keeps the digits that core orbitals need far from the origin.
    return [(p[None, :] - c[:, None]).astype(dtype) for p, c in zip(points, centres, strict=True)]


def squared_distances(points: Points, centres: Points, dtype: DTypeLike = float) -> Float[Array, "_ _"]:
    """One row for each centre."""
    return total([d * d for d in _offsets(points, centres, dtype)])


def _times(factor: Array, polynomial: Polynomial, offsets: list[Array]) -> Array:
    monomials = [
        prod([d for d, power in zip(offsets, powers, strict=True) for _ in range(power)], start=coefficient)
        for powers, coefficient in polynomial.items()
    ]
    return factor * total(monomials)


def _along(polynomial: Polynomial, axis: int) -> Polynomial:
    """The derivative along one axis."""
    return {
        tuple(p - (k == axis) for k, p in enumerate(powers)): coefficient * powers[axis]
        for powers, coefficient in polynomial.items()
        if powers[axis]
    }


@cache
def _solid_harmonics(ell: int) -> tuple[float, list[Polynomial]]:
    """PySCF's real solid harmonics: a common factor, and coefficients of the powers of x, y and z.

    Without that factor, s and p need no multiplication and no constant that float32 would round.
    """
    powers = [(i, j, ell - i - j) for i in range(ell, -1, -1) for j in range(ell - i, -1, -1)]
    columns = np.asarray(gto.cart2sph(ell)).T
    norm = float(columns.max())
    return norm, [
        {p: float(c / norm) for p, c in zip(powers, column, strict=True) if c} for column in columns
    ]
