"""What a pure prediction through the Coulomb loop needs of each frame, beside its geometry."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import eval_context
from jaxtyping import Array, Float, Int

from mfjax import dft
from mfjax.data import Dataset, Level
from mfjax.dft.inner_loop import without_grids
from mfjax.errors import MfjaxError
from mfjax.runtime.devices import require_device_memory
from mfjax.runtime.tracing import is_traced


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
    def deferred(cls, fock: np.ndarray, data: Dataset, level: Level, shape: dft.Shape) -> "Baseline":
        return cls(fock, _Wanted(data.bare(), level, shape, np.arange(len(fock))))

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
        if isinstance(rows, tuple):
            raise MfjaxError("A baseline is indexed by frames alone. For its matrices, index its `.fock`.")
        if not is_traced(rows):
            rows = np.arange(len(self))[rows]  # JAX would take the last frame for one out of range
            if isinstance(wanted := self._systems, _Wanted):
                return Baseline(self.fock[rows], replace(wanted, rows=np.asarray(wanted.rows[rows])))
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[jnp.asarray(rows)], self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.fock, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"Baseline(shape={getattr(self.fock, 'shape', None)})"

    def tree_flatten(self) -> tuple[tuple[Any, Any], None]:
        return (self.fock, self.systems), None

    @classmethod
    def tree_unflatten(cls, _: None, children: tuple[Any, Any]) -> "Baseline":
        return cls(*children)


@dataclass(frozen=True)
class _Wanted:
    """The systems of `data` at `rows`, which are yet to be computed."""

    data: Dataset
    level: Level
    shape: dft.Shape
    rows: Int[np.ndarray, "*frames"]

    def compute(self) -> dft.System:
        count, remedy = self.rows.size, "Select fewer at a time, as `net.baseline(data)[rows]`."
        require_device_memory(
            3 * count * self.shape.integral_bytes, f"The integrals of {count} frames", remedy
        )

        def system(row: int) -> dft.System:
            mol = dft.molecule(self.data, row, self.level.basis)
            return without_grids(dft.System.from_molecule(mol, self.level, shape=self.shape))

        def stacked(*leaves: Array) -> Array:
            return jnp.asarray(np.reshape(leaves, (*self.rows.shape, *leaves[0].shape)))

        with eval_context():  # they may first be read while `jit` is tracing
            return jax.tree.map(stacked, *map(system, self.rows.ravel().tolist()))
