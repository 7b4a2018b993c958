"""Feature vectors of molecules."""

from contextlib import suppress

from mfjax.data import Dataset
from mfjax.errors import MfjaxError
from mfjax.multifidelity.descriptors.base import Descriptor
from mfjax.multifidelity.descriptors.coulomb import BagOfBonds, Coulomb, SortedCoulomb, coulomb_matrix
from mfjax.multifidelity.descriptors.distances import InverseDistances
from mfjax.multifidelity.descriptors.local import Local
from mfjax.multifidelity.descriptors.slatm import Slatm
from mfjax.names import choose

__all__ = ["DESCRIPTORS", "Descriptor", "coulomb_matrix", "descriptor_for", "name_of"]

DESCRIPTORS: dict[str, type[Descriptor]] = {
    "local": Local,
    "inverse-distances": InverseDistances,
    "slatm": Slatm,
    "bag-of-bonds": BagOfBonds,
    "coulomb": Coulomb,
    "sorted-coulomb": SortedCoulomb,
}
"""The descriptors that `fit` and `curves` take by name."""


def descriptor_for(name: str | None, *frames: Dataset) -> Descriptor:
    """The descriptor `name`, with room for `frames`. By default: inverse distances if they suit, or local."""
    if name is None:
        with suppress(MfjaxError):
            return InverseDistances.covering(*frames)
    return DESCRIPTORS[choose("descriptor", name or "local", DESCRIPTORS)].covering(*frames)


def name_of(descriptor: Descriptor) -> str:
    return next(name for name, kind in DESCRIPTORS.items() if type(descriptor) is kind)
