"""A model as a pure function of the atoms' positions."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.tiles import kernel_product
from mfjax.multifidelity.descriptors import Descriptor
from mfjax.multifidelity.descriptors.slopes import WithSlopes, as_values
from mfjax.runtime.pytrees import Function


class Potential(Function):
    """One molecule's prediction from its positions in Å. It works under `jit`, `grad` and `vmap`.

    The descriptor reads the atoms in `order`, in which they have `numbers`. Positions beyond the first
    `n_atoms` are padding. Nothing checks their values.
    """

    descriptor: Descriptor
    terms: list[tuple]
    numbers: Int[np.ndarray | Array, "*frames padded"]
    order: Int[np.ndarray | Array, "*frames padded"]
    offset: Float[np.ndarray | Array, "*frames"]
    n_atoms: int = eqx.field(static=True)

    def __call__(self, positions: Float[ArrayLike, "*frames atoms 3"]) -> Float[Array, "*frames"]:
        width, positions = self.descriptor.n_atoms, jnp.asarray(positions, float)
        if positions.shape[-2] < self.n_atoms:
            raise MfjaxError(f"The molecule has {self.n_atoms} atoms. Pass a position for each.")
        padded = jnp.pad(positions.reshape(-1, *positions.shape[-2:]), [(0, 0), (0, width), (0, 0)])
        order, numbers = (
            jnp.broadcast_to(a.reshape(-1, width), (len(padded), width)) for a in (self.order, self.numbers)
        )
        features = jax.vmap(lambda z, r, index: self.descriptor(z, r[index]))(numbers, padded, order)
        rows = as_values(features) if isinstance(self.terms[0][0], WithSlopes) else features
        learned = sum(kernel_product(kernel, rows, x, weights) for kernel, x, weights in self.terms)
        return jnp.reshape(learned, positions.shape[:-2]) + self.offset


def finite_values_and_forces(
    potential: Potential, positions: Float[np.ndarray, "*frames atoms 3"]
) -> tuple[Float[np.ndarray, "*frames"], Float[np.ndarray, "*frames atoms 3"]]:
    values, forces = map(np.asarray, _values_and_forces(potential, positions))
    if not np.isfinite(forces).all():
        raise MfjaxError(
            "The forces are not finite. Check that no two atoms are in one place, and that a kernel or "
            "descriptor of your own takes no root of a zero distance."
        )
    return values, forces


@jax.jit
def _values_and_forces(
    potential: Potential, positions: Float[Array, "*frames atoms 3"]
) -> tuple[Float[Array, "*frames"], Float[Array, "*frames atoms 3"]]:
    values, pull_back = jax.vjp(potential, positions)
    return values, pull_back(-jnp.ones_like(values))[0]
