"""What every descriptor does. Zeros pad the atoms and the features, and change no kernel value."""

import abc
from copy import copy
from operator import itemgetter
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mfjax.data import Dataset
from mfjax.data.offsets import element_counts, elements_of
from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.objects import is_built_in
from mfjax.runtime.devices import computed, on_cpu
from mfjax.runtime.memory import require_memory
from mfjax.runtime.pytrees import Function


class Descriptor(Function):
    """A map from one zero-padded frame to features. A subclass supplies `__call__` and any fields of its own.

    `fit` tunes its float leaves, and gives it room for `n_atoms` atoms and `counts` of each of `elements`.
    """

    elements: tuple[int, ...] = eqx.field(static=True, default=(), kw_only=True)
    counts: tuple[int, ...] = eqx.field(static=True, default=(), kw_only=True)
    n_atoms: int = eqx.field(static=True, default=0, kw_only=True)

    # Tuning chooses among these. The first is the one that a given length scale belongs to.
    kernels: ClassVar[tuple[str, ...]] = ("gaussian", "matern")

    @classmethod
    def covering(cls, *frames: Dataset) -> "Descriptor":
        """The narrowest descriptor of this kind that has room for all of `frames`."""
        return cls().widened(*frames)

    def widened(self, *frames: Dataset) -> "Descriptor":
        """The same descriptor with room for `frames` too, which is itself if it has that room."""
        elements, counts, n_atoms = room_for(*frames)
        room = dict(zip(self.elements, self.counts, strict=True))
        room |= {z: max(count, room.get(z, 0)) for z, count in zip(elements, counts, strict=True)}
        elements, counts = zip(*sorted(room.items()), strict=True)
        if (elements, counts) == (self.elements, self.counts) and n_atoms <= self.n_atoms:
            return self
        # A copy, since a subclass may have a constructor of its own.
        wider = copy(self)
        vars(wider).update(elements=elements, counts=counts, n_atoms=max(n_atoms, self.n_atoms))
        return wider

    @abc.abstractmethod
    def __call__(
        self, numbers: Int[Array, " atoms"], positions: Float[Array, "atoms 3"]
    ) -> Float[Array, " d"]:
        """The features of one frame, with its atoms in `order`. Pure and differentiable."""

    def kernel(self, inner: Kernel) -> Kernel:
        """The kernel between two frames' features, made from one between plain vectors."""
        return inner

    def order(self, data: Dataset) -> Int[np.ndarray, "frames atoms"]:
        """The order in which each frame's atoms are read."""
        return np.tile(np.arange(self.n_atoms), (len(data), 1))

    def topology(self, data: Dataset) -> tuple:
        """Any further arguments of `__call__`, for each frame with its atoms in `order`."""
        return ()

    def strangers(self, data: Dataset) -> Bool[np.ndarray, " frames"]:
        """The frames that it describes, but as another molecule than the one that it was made for."""
        return np.zeros(len(data), bool)

    def suits(self, data: Dataset) -> bool:
        """Whether it can describe all these frames, given room."""
        try:
            self.order(data)
        except MfjaxError:
            return False
        return True

    def reads_atom_order(self, data: Dataset) -> bool:
        """Whether renumbering atoms changes the kernel. A user's descriptor is tried on a frame of `data`."""
        if is_built_in(self):
            return False
        numbers, positions = data.frame(0)
        orders = [np.roll(np.arange(len(numbers)), shift) for shift in range(2)]
        first, second = self.describe(Dataset.from_frames(numbers[orders], positions[orders]))
        return bool(np.abs(first - second).max() > 1e-5 * np.abs(first).max())

    def arranged(self, data: Dataset, *vectors: np.ndarray) -> list[np.ndarray]:
        """The numbers, the positions and any other vectors by atom, padded and in `order`."""
        index, room = (
            (np.arange(len(data))[:, None], self.order(data)),
            [(0, 0), (0, self.n_atoms), (0, 0), (0, 0)],
        )
        return [np.pad(part, room[: part.ndim])[index] for part in (data.numbers, data.positions, *vectors)]

    @property
    def batch_size(self) -> int:
        return int(np.clip(2**21 // sum(self.counts) ** 2, 1, 128)) * (1 if on_cpu() else 8)

    def describe(
        self, data: Dataset, along: Float[np.ndarray, "frames motions atoms 3"] | None = None
    ) -> Float[np.ndarray, "frames ..."]:
        """The features of every frame, or their derivatives `along` some displacements of each."""
        numbers, positions, *motions = self.arranged(
            data, *([] if along is None else [np.moveaxis(along, 1, 3)])
        )
        arrays = numbers, positions, self.topology(data), *motions
        size = self.batch_size if along is None else max(self.batch_size // along.shape[1], 1)
        features, starts = np.zeros((0, 0)), range(0, len(data), size)

        def chunk(start: int) -> Array:
            rows = np.arange(start, start + size).clip(max=len(data) - 1)
            return _describe(self, *jax.tree.map(itemgetter(rows), arrays))

        for start, part in zip(starts, computed(chunk, [(start,) for start in starts]), strict=True):
            if start == 0:
                require_memory(32 * len(data) * part[0].size, "The descriptor", "Use fewer frames.")
                features = np.empty((len(data), *part.shape[1:]))
            features[start : start + size] = part[: len(data) - start]
        finite = np.isfinite(features).all(axis=tuple(range(1, features.ndim)))
        if not finite.all():
            frame = data.ids[finite.argmin()]
            if is_built_in(self):
                raise MfjaxError(f"Frame {frame} has two atoms in one place. Mend or remove it.")
            raise MfjaxError(
                f"{type(self).__name__} has {'features' if along is None else 'slopes'} that are not finite "
                f"at frame {frame}. Keep zero distances, of an atom to itself or between padding atoms, "
                "out of its roots and divisions."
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
def _describe(
    descriptor: Descriptor, numbers: Array, positions: Array, topology: tuple, along: Array | None = None
) -> Array:
    def features(positions: Array) -> Array:
        return jax.vmap(descriptor)(numbers, positions, *topology)

    if along is None:
        return features(positions)
    # One motion at a time stays in a CPU's cache, and takes a third of the time.
    slope, motions = jax.linearize(features, positions)[1], jnp.moveaxis(along, 3, 0)
    return (jax.lax.map(slope, motions) if on_cpu() else jax.vmap(slope)(motions)).swapaxes(0, 1)
