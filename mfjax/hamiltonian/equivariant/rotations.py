"""Real irreducible representations of O(3): their coupling, and their rotation into an edge's frame.

Degree l has the components m = -l, ..., l. About the z axis, m > 0 varies as cos(mφ) and m < 0 as sin(|m|φ).
Degrees are stored end to end, so that (l, m) sits at l² + l + m.
"""

from functools import cache
from math import factorial, prod, sqrt

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


def _complex_coupling(l1: int, m1: int, l2: int, m2: int, l3: int) -> float:
    """<l1 m1 l2 m2 | l3 m1+m2>, by Racah's formula."""
    m3 = m1 + m2
    upper = (l1 + l2 - l3, l1 - m1, l2 + m2)
    lower = (0, l3 - l2 + m1, l3 - l1 - m2)
    series = sum(
        (-1) ** k / prod(map(factorial, [n - k for n in upper] + [n + k for n in lower]))
        for k in range(-min(lower), min(upper) + 1)
    )
    triangle = (l1 + l2 - l3, l1 - l2 + l3, l2 - l1 + l3)
    ladders = (l1 + m1, l1 - m1, l2 + m2, l2 - m2, l3 + m3, l3 - m3)
    return series * sqrt(
        (2 * l3 + 1) * prod(map(factorial, triangle + ladders)) / factorial(l1 + l2 + l3 + 1)
    )


def _real_from_complex(degree: int) -> np.ndarray:
    change = np.zeros((2 * degree + 1, 2 * degree + 1), complex)
    change[degree, degree] = 1
    for m in range(1, degree + 1):
        change[degree + m, [degree - m, degree + m]] = np.array([1, (-1) ** m]) / sqrt(2)
        change[degree - m, [degree - m, degree + m]] = np.array([1j, -1j * (-1) ** m]) / sqrt(2)
    return change


@cache
def clebsch_gordan(l1: int, l2: int, l3: int) -> Float[np.ndarray, "m1 m2 m3"]:
    """The orthonormal columns that pick degree `l3` out of the product of degrees `l1` and `l2`."""
    table = np.zeros((2 * l1 + 1, 2 * l2 + 1, 2 * l3 + 1))
    for m1 in range(-l1, l1 + 1):
        for m2 in range(max(-l2, -l3 - m1), min(l2, l3 - m1) + 1):
            table[l1 + m1, l2 + m2, l3 + m1 + m2] = _complex_coupling(l1, m1, l2, m2, l3)
    u1, u2, u3 = map(_real_from_complex, (l1, l2, l3))
    real = np.einsum("ia,jb,kc,abc->ijk", u1, u2, u3.conj(), table, optimize=True)
    return real.imag if (l1 + l2 + l3) % 2 else real.real


def edge_frames(directions: Float[Array, "edges 3"]) -> Float[Array, "edges 3 3"]:
    """Proper rotations that take each unit vector to the z axis.

    No choice of the other two axes is smooth on the whole sphere. This one is smooth around every direction
    but for a turn about z, on which nothing equivariant depends, so gradients are right along the axes too.
    """
    x, y, z = directions.T
    zero = jnp.zeros_like(x)
    first = jnp.where(
        (jnp.abs(x) > jnp.abs(y))[:, None], jnp.stack([z, zero, -x], 1), jnp.stack([zero, z, -y], 1)
    )
    first = first / jnp.linalg.norm(first, axis=1, keepdims=True)
    return jnp.stack([first, jnp.cross(directions, first), directions], axis=1)


def wigner(rotations: Float[Array, "edges 3 3"], max_degree: int) -> Float[Array, "edges irreps irreps"]:
    """The block-diagonal matrices by which degrees 0 to `max_degree` follow each rotation or reflection."""
    count, size = len(rotations), (max_degree + 1) ** 2
    vector = jnp.roll(rotations, (-1, -1), axis=(1, 2))  # degree 1 runs y, z, x
    block = jnp.ones((count, 1, 1), rotations.dtype)
    rows = [jnp.pad(block, [(0, 0), (0, 0), (0, size - 1)])]
    for degree in range(1, max_degree + 1):
        coupling, width = clebsch_gordan(degree - 1, 1, degree), 2 * degree + 1
        both = np.einsum("aim,bjn->abijmn", coupling, coupling).reshape(-1, width**2)
        products = block[:, :, :, None, None] * vector[:, None, None, :, :]
        flat = products.reshape(count, len(both)) @ both.astype(rotations.dtype)
        block = flat.reshape(count, width, width)
        rows.append(jnp.pad(block, [(0, 0), (0, 0), (degree**2, size - (degree + 1) ** 2)]))
    return jnp.concatenate(rows, axis=1)
