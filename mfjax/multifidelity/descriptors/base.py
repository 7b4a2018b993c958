"""What every descriptor does. Zeros pad the atoms and the features, and change no kernel value."""

import abc
from dataclasses import replace
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mfjax.data import Dataset
from mfjax.data.offsets import element_counts, elements_of
from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.kernels import Kernel, Radial
from mfjax.runtime.devices import on_cpu
from mfjax.runtime.memory import require_memory


class Descriptor(eqx.Module):
    """A map from one zero-padded frame to features, with room for `counts` atoms of each of `elements`."""

    elements: tuple[int, ...] = eqx.field(static=True)
    counts: tuple[int, ...] = eqx.field(static=True)
    n_atoms: int = eqx.field(static=True)

    reads_atom_order: ClassVar[bool] = False
    # Tuning chooses among these. The first is the one that a given length scale belongs to.
    kernels: ClassVar[tuple[str, ...]] = ("matern", "laplacian")

    @classmethod
    def covering(cls, *frames: Dataset) -> "Descriptor":
        """The narrowest descriptor of this kind that has room for all of `frames`."""
        return cls(*room_for(*frames))

    def widened(self, frames: Dataset) -> "Descriptor":
        """The same descriptor, with room for `frames` too."""
        elements, counts, n_atoms = room_for(frames)
        room = dict(zip(self.elements, self.counts, strict=True))
        room |= {z: max(count, room.get(z, 0)) for z, count in zip(elements, counts, strict=True)}
        elements, counts = zip(*sorted(room.items()), strict=True)
        return replace(self, elements=elements, counts=counts, n_atoms=max(n_atoms, self.n_atoms))

    @abc.abstractmethod
    def __call__(
        self, numbers: Int[Array, " atoms"], positions: Float[Array, "atoms 3"]
    ) -> Float[Array, " d"]:
        """The features of one frame, with its atoms in `order`. Pure and differentiable."""

    def kernel(self, radial: Radial) -> Kernel:
        """The kernel between two frames' features, made from one between plain vectors."""
        return radial

    def order(self, data: Dataset) -> Int[np.ndarray, "frames atoms"]:
        """The order in which each frame's atoms are read."""
        return np.tile(np.arange(self.n_atoms), (len(data), 1))

    def suits(self, data: Dataset) -> bool:
        """Whether it can describe all these frames, given room."""
        try:
            self.order(data)
        except MfjaxError:
            return False
        return True

    def arranged(self, data: Dataset, *vectors: np.ndarray) -> list[np.ndarray]:
        """The numbers, the positions and any other vectors by atom, padded and in `order`."""
        index, room = (np.arange(len(data))[:, None], self.order(data)), [(0, 0), (0, self.n_atoms), (0, 0)]
        return [np.pad(part, room[: part.ndim])[index] for part in (data.numbers, data.positions, *vectors)]

    @property
    def batch_size(self) -> int:
        return int(np.clip(2**21 // sum(self.counts) ** 2, 1, 128)) * (1 if on_cpu() else 8)

    def describe(
        self, data: Dataset, along: Float[np.ndarray, "frames atoms 3"] | None = None
    ) -> Float[np.ndarray, "frames d"]:
        """The features of every frame, or their derivatives `along` a displacement of each."""
        arrays, size = self.arranged(data, *([] if along is None else [along])), self.batch_size
        features = np.zeros((0, 0))
        for start in range(0, len(data), size):
            rows = np.arange(start, start + size).clip(max=len(data) - 1)
            part = np.asarray(_describe(self, *(array[rows] for array in arrays)))
            if start == 0:
                require_memory(32 * len(data) * part.shape[1], "The descriptor", "Use fewer frames.")
                features = np.empty((len(data), part.shape[1]))
            features[start : start + size] = part[: len(data) - start]
        finite = np.isfinite(features).all(axis=1)
        if not finite.all():
            raise MfjaxError(
                f"Frame {data.ids[finite.argmin()]} has two atoms in one place. Mend or remove it."
            )
        return features


def room_for(*frames: Dataset) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    """The elements of `frames`, the most atoms of each in one frame, and the most in all."""
    elements = np.unique(np.concatenate([elements_of(part.numbers) for part in frames]))
    counts = np.max([element_counts(part.numbers, elements).max(axis=0) for part in frames], axis=0)
    return tuple(elements.tolist()), tuple(counts.tolist()), max(int(part.n_atoms.max()) for part in frames)


def separations(
    numbers: Int[Array, " atoms"], positions: Float[Array, "atoms 3"]
) -> tuple[Bool[Array, "atoms atoms"], Float[Array, "atoms atoms"], Float[Array, "atoms atoms 3"]]:
    """Which entries are pairs of two real atoms, their distances (1 elsewhere), and unit vectors i to j."""
    real = (numbers[:, None] > 0) & (numbers[None, :] > 0) & ~jnp.eye(len(numbers), dtype=bool)
    vectors = positions[None, :] - positions[:, None]
    distances = jnp.sqrt(jnp.where(real, (vectors**2).sum(axis=-1), 1))
    return real, distances, vectors / distances[:, :, None]


@jax.jit
def _describe(descriptor: Descriptor, numbers: Array, positions: Array, along: Array | None = None) -> Array:
    def features(positions: Array) -> Array:
        return jax.vmap(descriptor)(numbers, positions)

    return features(positions) if along is None else jax.jvp(features, (positions,), (along,))[1]
