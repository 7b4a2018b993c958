"""A model as a pure function of the atoms' positions."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.expansions import SiteExpansion
from mfjax.multifidelity.descriptors import Descriptor
from mfjax.runtime.pytrees import Function


class Potential(Function):
    """One molecule's prediction from its positions in Å. It works under `jit`, `grad` and `vmap`.

    The descriptor reads the atoms in `order`, in which they have `numbers` and the bonds of `topology`.
    Positions beyond the first `n_atoms` are padding. Nothing checks their values.
    """

    descriptor: Descriptor
    terms: list[SiteExpansion]
    numbers: Int[np.ndarray | Array, "*frames padded"]
    order: Int[np.ndarray | Array, "*frames padded"]
    topology: tuple
    offset: Float[np.ndarray | Array, "*frames"]
    n_atoms: int = eqx.field(static=True)

    def __call__(self, positions: Float[ArrayLike, "*frames atoms 3"]) -> Float[Array, "*frames"]:
        positions = jnp.asarray(positions, float)
        if positions.ndim > 2:
            return jax.vmap(self)(positions)
        features = self.features(positions)
        return sum((term(features) for term in self.terms), jnp.asarray(self.offset))

    def features(self, positions: Float[Array, "atoms 3"]) -> Float[Array, " d"]:
        if len(positions) < self.n_atoms:
            raise MfjaxError(f"The molecule has {self.n_atoms} atoms. Pass a position for each.")
        padded = jnp.pad(positions, [(0, self.descriptor.n_atoms), (0, 0)])
        return self.descriptor(jnp.asarray(self.numbers), padded[self.order], *self.topology)

    def of_frames(self, rows: Any) -> "Potential":
        """Some of the frames of one that was made for several."""
        return replace(self, **jax.tree.map(itemgetter((rows, ...)), self._by_frame))

    @property
    def _by_frame(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("numbers", "order", "topology", "offset")}


def with_forces(potential: Potential) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """The values and forces of its frames from their positions, by one compiled call."""
    # Flattening a pytree of modules takes longer than a small model's whole step, so it is done once.
    leaves, structure = jax.tree.flatten(potential)
    compiled = partial(_compiled(structure), jax.device_put(leaves))

    def at(positions: Float[np.ndarray, "*frames atoms 3"]) -> tuple[np.ndarray, np.ndarray]:
        both = np.asarray(compiled(positions))
        if not np.isfinite(both).all():
            raise MfjaxError(
                "The forces are not finite. Check that no two atoms are in one place, and that a kernel or "
                "descriptor of your own takes no root of a zero distance."
            )
        return both[..., 0, 0], both[..., 1:, :]

    return at


@lru_cache(maxsize=64)
def _compiled(structure: Any) -> Callable[[list, np.ndarray], Array]:
    def both(leaves: list, positions: Array) -> Array:
        whole = structure.unflatten(leaves)

        def of_frame(fields: dict[str, Any], positions: Array) -> Array:
            features, pull_back = jax.vjp(replace(whole, **fields).features, positions)
            values, gradients = zip(*(term.value_and_gradient(features) for term in whole.terms), strict=True)
            return jnp.vstack([jnp.full(3, sum(values) + fields["offset"]), -pull_back(sum(gradients))[0]])

        return (of_frame if positions.ndim == 2 else jax.vmap(of_frame))(whole._by_frame, positions)

    return jax.jit(both)
