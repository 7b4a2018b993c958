"""Kernels on feature vectors. The length scale is a leaf, so changing it never recompiles."""

import abc
from functools import reduce
from typing import ClassVar, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from mfjax.runtime.pytrees import Function

# Features whose absolute differences one fused loop adds up, before it writes the running sum.
_FEATURE_GROUP = 16


def _as_float(value: ArrayLike) -> Array:
    return jnp.asarray(value, dtype=float)


class Kernel(Function):
    """A positive definite kernel. A subclass supplies `matrix`, and `fit` tunes its float leaves."""

    @abc.abstractmethod
    def matrix(self, x: Float[ArrayLike, "m d"], y: Float[ArrayLike, "n d"]) -> Float[Array, "m n"]:
        """The kernel between every row of `x` and every row of `y`."""

    def __call__(self, x: Float[ArrayLike, " d"], y: Float[ArrayLike, " d"]) -> Float[Array, ""]:
        """The kernel of one pair."""
        return self.matrix(jnp.atleast_2d(x), jnp.atleast_2d(y))[0, 0]

    def points(self, x: Float[np.ndarray, "m d"]) -> Float[np.ndarray, "points _width"]:
        """The vectors within the rows of `x` whose distances the length scale divides."""
        return x


class Radial(Kernel):
    """A function of the distance over the length scale, with k(x, x) = 1."""

    length_scale: Float[Array, ""] = eqx.field(converter=_as_float)

    # SciPy's name for that distance.
    metric: ClassVar[Literal["euclidean", "cityblock"]] = "euclidean"


class Euclidean(Kernel):
    """A function of the squared distance."""

    @abc.abstractmethod
    def of_squares(self, squares: Float[Array, "m n"]) -> Float[Array, "m n"]: ...

    def matrix(self, x: Float[ArrayLike, "m d"], y: Float[ArrayLike, "n d"]) -> Float[Array, "m n"]:
        return self.of_squares(squared_distances(jnp.asarray(x), jnp.asarray(y)))


class Matern(Radial, Euclidean):
    """Matérn 3/2: (1 + a) exp(-a), with a = √3 |x - y|₂ / σ."""

    def of_squares(self, squares: Float[Array, "m n"]) -> Float[Array, "m n"]:
        return _matern(squares * (3 / self.length_scale**2))


class Gaussian(Radial, Euclidean):
    """exp(-|x - y|₂² / 2σ²)."""

    def of_squares(self, squares: Float[Array, "m n"]) -> Float[Array, "m n"]:
        return jnp.exp(squares * (-0.5 / self.length_scale**2))


class Gaussians(Euclidean):
    """A sum of Gaussians of several `widths`, each times one of `amplitudes`."""

    amplitudes: Float[np.ndarray | Array, " widths"]
    widths: Float[np.ndarray | Array, " widths"]

    def of_squares(self, squares: Float[Array, "m n"]) -> Float[Array, "m n"]:
        amplitudes, rates = jnp.asarray(self.amplitudes), -0.5 / jnp.asarray(self.widths) ** 2
        return reduce(
            jnp.add, (a * jnp.exp(rate * squares) for a, rate in zip(amplitudes, rates, strict=True))
        )


class Laplacian(Radial):
    """exp(-|x - y|₁ / σ). At a kink its derivative is the mean of the two one-sided ones."""

    metric: ClassVar[Literal["euclidean", "cityblock"]] = "cityblock"

    def matrix(self, x: Float[ArrayLike, "m d"], y: Float[ArrayLike, "n d"]) -> Float[Array, "m n"]:
        return jnp.exp(_manhattan_distances(jnp.asarray(x), jnp.asarray(y)) * (-1 / self.length_scale))


KERNELS: dict[str, type[Kernel]] = {
    "matern": Matern,
    "gaussian": Gaussian,
    "laplacian": Laplacian,
}
"""The kernels that `fit` and `curves` take by name, and that a model's file can hold."""


@jax.jit
def gram_matrix(kernel: Kernel, x: Float[ArrayLike, "rows d"]) -> Float[Array, "rows rows"]:
    """The kernel among the rows of `x`. Reverse mode builds it again and stores none of its parts."""
    return jax.checkpoint(lambda kernel, x: kernel.matrix(x, x))(kernel, x)


def squared_distances(x: Float[Array, "m d"], y: Float[Array, "n d"]) -> Float[Array, "m n"]:
    """By one matrix product, so a zero distance can come out as a tiny negative number."""
    # Distances ignore a common shift, and |x|² + |y|² - 2 x·y loses the fewest digits about the centre.
    centre = jax.lax.stop_gradient(y.mean(axis=0, keepdims=True))
    x, y = x - centre, y - centre
    products = jnp.matmul(x, y.T, precision="highest")
    return (x**2).sum(axis=1)[:, None] + (y**2).sum(axis=1)[None, :] - 2 * products


@jax.custom_jvp
def _matern(a_squared: Array) -> Array:
    a = jnp.sqrt(jnp.maximum(a_squared, 0))
    return (1 + a) * jnp.exp(-a)


@_matern.defjvp
def _matern_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # dk/da = -a exp(-a) and da/d(a²) = 1 / 2a, so dk/d(a²) = -exp(-a) / 2: finite at zero distance.
    # The two selections keep the second derivative finite there as well.
    (a_squared,), (tangent,) = primals, tangents
    apart = a_squared > 0
    a = jnp.where(apart, jnp.sqrt(jnp.where(apart, a_squared, 1)), 0)
    return _matern(a_squared), -0.5 * jnp.exp(-a) * tangent


def _manhattan_distances(x: Float[Array, "m d"], y: Float[Array, "n d"]) -> Float[Array, "m n"]:
    """Summed a few features at a time, so that no (m, n, d) array exists, under `grad` either."""

    def grouped(rows: Array) -> Array:
        columns = jnp.pad(rows.T, [(0, -rows.shape[1] % _FEATURE_GROUP), (0, 0)])
        return columns.reshape(-1, _FEATURE_GROUP, len(rows))

    @jax.checkpoint
    def add_group(total: Array, group: tuple[Array, Array]) -> tuple[Array, None]:
        for left, right in zip(*group, strict=True):
            total += _magnitude(left[:, None] - right[None, :])
        return total, None

    start = jnp.zeros((len(x), len(y)), jnp.result_type(x, y))
    return jax.lax.scan(add_group, start, (grouped(x), grouped(y)))[0]


@jax.custom_jvp
def _magnitude(difference: Array) -> Array:
    return jnp.abs(difference)


@_magnitude.defjvp
def _magnitude_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # JAX's own rule takes the slope at zero to be 1, which would break k(x, y) = k(y, x) in the gradient.
    return _magnitude(*primals), jnp.sign(*primals) * tangents[0]
