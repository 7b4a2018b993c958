"""Contracted Gaussian orbitals and their gradients, evaluated in JAX."""

from functools import cache, reduce
from operator import add, mul

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from pyscf import gto

Polynomial = dict[tuple[int, ...], float]


class Shells(eqx.Module):
    """All shells of one angular momentum. Padding has zero coefficients."""

    centres: Float[Array, "3 shells"]
    primitives: Int[Array, "depth shells"]
    coefficients: Float[Array, "depth shells"]
    first_orbital: Int[Array, " shells"]


class Basis(eqx.Module):
    """Primitive Gaussians, and the shells that contract them, listed by angular momentum."""

    centres: Float[Array, "3 primitives"]
    exponents: Float[Array, " primitives"]
    shells: tuple[Shells, ...]

    def rows(self) -> Int[Array, " rows"]:
        """The orbital, in PySCF's order, behind each row of `values`."""
        return jnp.concatenate(
            [group.first_orbital + m for ell, group in enumerate(self.shells) for m in range(2 * ell + 1)]
        )

    def around(self, origin: Float[Array, " 3"], dtype: type) -> "Basis":
        """The basis seen from `origin`, so that rounding it to `dtype` costs no digits near there."""

        def moved(centres: Array) -> Array:
            return (centres - origin[:, None]).astype(dtype)

        shells = (
            Shells(moved(g.centres), g.primitives, g.coefficients.astype(dtype), g.first_orbital)
            for g in self.shells
        )
        return Basis(moved(self.centres), self.exponents.astype(dtype), tuple(shells))

    def gaussians(self, points: Float[Array, "3 points"]) -> Float[Array, "primitives points"]:
        squared = _total([d * d for d in _offsets(points, self.centres)])
        return jnp.exp(-self.exponents[:, None] * squared)

    def values(self, points: Float[Array, "3 points"]) -> list[Float[Array, "rows points"]]:
        """φ, ∂φ/∂x, ∂φ/∂y and ∂φ/∂z. With φ = R(r²) Y(r), ∇φ = 2 R' Y r + R ∇Y."""
        gaussians = self.gaussians(points)
        blocks = []
        for ell, group in enumerate(self.shells):
            terms = [
                (c[:, None] * gaussians.at[k].get(mode="promise_in_bounds"), -2 * self.exponents[k][:, None])
                for c, k in zip(group.coefficients, group.primitives, strict=True)
            ]
            radial, slope = _total([t for t, _ in terms]), _total([t * a for t, a in terms])
            offsets = _offsets(points, group.centres)
            for harmonic in _solid_harmonics(ell):
                outward = _times(slope, harmonic, offsets)
                gradient = [
                    _total(
                        [outward * d, *([_times(radial, p, offsets)] if (p := _along(harmonic, k)) else [])]
                    )
                    for k, d in enumerate(offsets)
                ]
                blocks.append([_times(radial, harmonic, offsets), *gradient])
        return [jnp.concatenate(component) for component in zip(*blocks, strict=True)]


def _total(terms: list[Array]) -> Array:
    return reduce(add, terms)


def _offsets(points: Array, centres: Array) -> list[Array]:
    return [p[None, :] - c[:, None] for p, c in zip(points, centres, strict=True)]


def _times(factor: Array, polynomial: Polynomial, offsets: list[Array]) -> Array:
    monomials = [
        reduce(mul, [d for d, power in zip(offsets, powers, strict=True) for _ in range(power)], coefficient)
        for powers, coefficient in polynomial.items()
    ]
    return factor * reduce(add, monomials)


def _along(polynomial: Polynomial, axis: int) -> Polynomial:
    """The derivative along one axis."""
    return {
        tuple(p - (k == axis) for k, p in enumerate(powers)): coefficient * powers[axis]
        for powers, coefficient in polynomial.items()
        if powers[axis]
    }


@cache
def _solid_harmonics(ell: int) -> list[Polynomial]:
    """PySCF's real solid harmonics, as coefficients of the powers of x, y and z."""
    powers = [(i, j, ell - i - j) for i in range(ell, -1, -1) for j in range(ell - i, -1, -1)]
    columns = np.asarray(gto.cart2sph(ell)).T
    return [{p: float(c) for p, c in zip(powers, column, strict=True) if c} for column in columns]
