"""What a pure prediction through the Coulomb loop needs of each frame, beside its geometry."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mfjax import dft


@jax.tree_util.register_pytree_node_class
class Baseline:
    """The Fock matrices `fock` of some frames' MINAO densities, with the `systems` that hold their integrals.

    It is a pytree, and `[rows]` selects frames as it would in an array. The integrals are hundreds of times
    larger than the matrices, so they are computed only when they are read, and only for the selected frames.
    """

    def __init__(self, fock: Any, systems: "dft.System | _Wanted") -> None:
        self.fock: Float[np.ndarray | Array, "*frames size size"] = fock
        self._systems = systems

    @classmethod
    def deferred(cls, fock: np.ndarray, systems_at: Callable[[list[int]], list[dft.System]]) -> "Baseline":
        return cls(fock, _Wanted(systems_at, np.arange(len(fock))))

    @property
    def systems(self) -> dft.System:
        """Stacked along the frames' axes, and without grids."""
        if isinstance(self._systems, _Wanted):
            self._systems = self._systems.compute()
        return self._systems

    @property
    def shape(self) -> tuple[int, ...]:
        return self.fock.shape

    def __len__(self) -> int:
        return len(self.fock)

    def __getitem__(self, rows: Any) -> "Baseline":
        wanted = self._systems
        if isinstance(wanted, _Wanted) and not isinstance(rows, jax.core.Tracer):
            rows = np.asarray(rows) if isinstance(rows, jax.Array) else rows
            return Baseline(self.fock[rows], _Wanted(wanted.systems_at, np.asarray(wanted.rows[rows])))
        rows = np.asarray(rows) if isinstance(rows, list | range) else rows
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[rows], self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.fock, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"Baseline(shape={getattr(self.fock, 'shape', None)})"

    def tree_flatten(self) -> tuple[tuple[Any, Any], None]:
        return (self.fock, self.systems), None

    @classmethod
    def tree_unflatten(cls, _: None, children: tuple[Any, Any]) -> "Baseline":
        return cls(*children)


class _Wanted:
    """Systems that are yet to be computed."""

    def __init__(
        self, systems_at: Callable[[list[int]], list[dft.System]], rows: Int[np.ndarray, "*frames"]
    ) -> None:
        self.systems_at, self.rows = systems_at, rows

    def compute(self) -> dft.System:
        def stacked(*leaves: Array) -> Array:
            return jnp.asarray(np.reshape(leaves, (*self.rows.shape, *leaves[0].shape)))

        with jax.core.eval_context():  # they may first be read while `jit` is tracing
            return jax.tree.map(stacked, *self.systems_at(self.rows.ravel().tolist()))
