"""Which atoms of a frame are nearer to others, or farther from them, than any were in training."""

from typing import NamedTuple

import numpy as np
from ase.data import chemical_symbols, covalent_radii
from jaxtyping import Float, Int

from mfjax.data import Dataset
from mfjax.multifidelity.descriptors.bonds import FADING

_ORDINALS = "", "second ", "third ", "fourth "
_RANKS = len(_ORDINALS)
MARGIN = 0.3  # Å beyond the training frames
_MOST_PAIRS = 2**22


class Contacts(NamedTuple):
    """By atomic number, the range over training atoms of the gap to their nearest atom, the next, and so on.

    A gap is a distance less the two covalent radii. Only one that was always a bond has an upper limit.
    """

    least: Float[np.ndarray, "numbers ranks"]
    most: Float[np.ndarray, "numbers ranks"]

    @classmethod
    def of(cls, frames: Dataset) -> "Contacts":
        frames = frames[:: len(frames) * frames.numbers.shape[1] ** 2 // _MOST_PAIRS + 1]
        nearest = np.sort(gaps_of(frames.numbers, frames.positions), axis=-1)[..., :_RANKS]
        nearest = np.pad(nearest, [(0, 0), (0, 0), (0, _RANKS - nearest.shape[2])], constant_values=np.inf)
        least, most = np.full((2, len(covalent_radii), _RANKS), [[[-np.inf]], [[np.inf]]])
        for number in np.unique(frames.numbers[frames.numbers > 0]):
            own = nearest[frames.numbers == number]
            least[number], most[number] = (
                np.where(np.isinf(own).all(axis=0), -np.inf, own.min(axis=0)),
                own.max(axis=0),
            )
        return cls(least, np.where(most < FADING[1], most, np.inf))

    def fault(self, numbers: Int[np.ndarray, " atoms"], gaps: Float[np.ndarray, "atoms atoms"]) -> str | None:
        """In words, the pair of atoms that lies farthest out of range, if that is over `MARGIN`."""
        nearest = np.sort(gaps, axis=1)[:, : min(_RANKS, len(numbers) - 1)]
        least, most = (limit[numbers, : nearest.shape[1]] for limit in self)
        excess = np.maximum(least - nearest, nearest - most)
        if excess.max(initial=0) <= MARGIN:
            return None
        atom, rank = np.unravel_index(excess.argmax(), excess.shape)
        other, gap = np.argsort(gaps[atom])[rank], nearest[atom, rank]
        first, second = (f"{chemical_symbols[numbers[i]]}{i}" for i in (atom, other))
        is_far = gap > most[atom, rank]
        distance = gap + covalent_radii[numbers[[atom, other]]].sum()
        return (
            f"{f'a bond of {first} has broken' if is_far else f'{first} and {second} are too close'}: "
            f"its {_ORDINALS[rank]}nearest atom, {second}, is {distance:.2f} Å away, "
            f"{excess.max():.2f} Å {'farther' if is_far else 'nearer'} than in any training frame "
            "(atoms count from 0)"
        )


def gaps_of(
    numbers: Int[np.ndarray, "*frames atoms"], positions: Float[np.ndarray, "*frames atoms 3"]
) -> Float[np.ndarray, "*frames atoms atoms"]:
    """They are infinite from an atom to itself, and to padding."""
    vectors, atoms = positions[..., None, :] - positions[..., None, :, :], np.arange(numbers.shape[-1])
    radii = np.where(numbers > 0, covalent_radii[numbers], -np.inf)
    gaps = np.sqrt(np.einsum("...x,...x", vectors, vectors)) - radii[..., None] - radii[..., None, :]
    gaps[..., atoms, atoms] = np.inf
    return gaps
