"""The covariances of values and slopes, a pair of frames at a time.

A kernel on sites is linear in their weights. So a frame's value is a slope too, along its own weights, and
every entry of a block is tᵀ (∂²k / ∂x ∂y) u for tangents t and u of the two frames' sites. The gradient in y,
carried forward along each t, gives them all in a few matrix products.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mfjax.multifidelity.core.kernels import Euclidean, Gaussian, Gaussians, Kernel, Matern, squared_distances
from mfjax.multifidelity.core.sites import Sites, summed

Mixed = Float[Array, "width rows sites"]


class Arranged(NamedTuple):
    """Frames' sites in classes, such that sites of one kind share a class, and their tangents."""

    sites: Sites
    tangents: Float[np.ndarray | Array, "*classes_and_frames rows size width"]


@jax.jit
@jax.default_matmul_precision("highest")
def frame_blocks(inner: Kernel, a: Arranged, b: Arranged) -> Float[Array, "first _rows second _others"]:
    """For each frame and tangent of `a`, the covariance with each of `b`. The classes come first in both."""
    mixed = _by_hand if type(inner) in (Gaussian, Gaussians, Matern) else _by_autodiff

    def add_class(total: Array, both: tuple[Arranged, Arranged]) -> tuple[Array, None]:
        ours, theirs = both
        frames, rows, size, width = theirs.tangents.shape
        others = Sites(theirs.sites.kinds.ravel(), theirs.sites.vectors.reshape(-1, width))
        right = theirs.tangents.transpose(0, 3, 2, 1).reshape(frames, -1, rows)

        def of_frame(frame: Arranged) -> Array:
            left = mixed(inner, frame, others).reshape(width, -1, frames, size).transpose(2, 1, 0, 3)
            return (left.reshape(frames, -1, width * size) @ right).swapaxes(0, 1)

        return total + jax.lax.map(of_frame, ours), None

    start = jnp.zeros((*a.tangents.shape[1:3], *b.tangents.shape[1:3]), a.tangents.dtype)
    return jax.lax.scan(add_class, start, (a, b))[0]


def _by_autodiff(inner: Kernel, frame: Arranged, others: Sites) -> Mixed:
    def gradient(x: Array) -> Array:
        return jax.grad(lambda y: summed(inner, Sites(frame.sites.kinds, x), Sites(others.kinds, y)))(
            others.vectors
        )

    forward = jax.vmap(lambda t: jax.jvp(gradient, (frame.sites.vectors,), (t,))[1])
    return forward(frame.tangents).transpose(2, 0, 1)


def _by_hand(inner: Kernel, frame: Arranged, others: Sites) -> Mixed:
    """The same for k = Σ wₐ v_b g(|xₐ - y_b|²), in which it takes under half the time for narrow sites.

    Along (dw, dx), with p = dx · (x - y), the gradient in v changes by Σₐ dw g + 2 w g' p, and that in y by
    v Σₐ z (x - y) - 2 w g' dx, where z = -2 (dw g' + 2 w g'' p).
    """
    assert isinstance(inner, Euclidean)
    centre = jnp.asarray(others.vectors[:1, 1:])
    (w, x), (v, y) = (
        (s.vectors[:, :1], jnp.asarray(s.vectors[:, 1:]) - centre) for s in (frame.sites, others)
    )
    dw, dx = jnp.split(frame.tangents.swapaxes(0, 1), [1], axis=2)
    squares, alike = squared_distances(x, y), frame.sites.kinds[:, None] == others.kinds[None, :]
    ones = jnp.ones_like(squares)
    (g, g1), (_, g2) = jax.jvp(lambda s: jax.jvp(inner.of_squares, (s,), (ones,)), (squares,), (ones,))
    g, g1, g2 = (jnp.where(alike, part, 0) for part in (g, g1, g2))

    own, pull = (dx * x[:, None]).sum(axis=2), -2 * w * g1
    z = -2 * (dw * g1[:, None] + (2 * w * g2)[:, None] * (own[:, :, None] - dx @ y.T))
    moments = jnp.einsum("ad,amb->dmb", jnp.hstack([jnp.ones_like(w), x]), z)
    pulled = jnp.einsum("amd,ab->dmb", dx, pull)
    by_weight = dw[:, :, 0].T @ g - own.T @ pull + (y.T[:, None] * pulled).sum(axis=0)
    by_features = v.T[None] * (moments[1:] - y.T[:, None] * moments[:1] + pulled)
    return jnp.concatenate([by_weight[None], by_features])
