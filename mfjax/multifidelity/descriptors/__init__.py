"""Feature vectors of molecules."""

from contextlib import suppress

import numpy as np

from mfjax.data import Dataset
from mfjax.errors import MfjaxError
from mfjax.multifidelity.descriptors.base import Descriptor
from mfjax.multifidelity.descriptors.combined import Combined
from mfjax.multifidelity.descriptors.coulomb import BagOfBonds, Coulomb, SortedCoulomb, coulomb_matrix
from mfjax.multifidelity.descriptors.distances import InverseDistances
from mfjax.multifidelity.descriptors.local import Local
from mfjax.multifidelity.descriptors.slatm import Slatm
from mfjax.multifidelity.objects import is_built_in, name_in, resolved, traced

__all__ = ["DESCRIPTORS", "Descriptor", "coulomb_matrix", "descriptor_for", "name_of"]

# With more frames the default sum of kernels would take hours where one kernel takes minutes.
MOST_COMBINED = 8192
DESCRIPTORS: dict[str, type[Descriptor]] = {
    "combined": Combined,
    "local": Local,
    "inverse-distances": InverseDistances,
    "slatm": Slatm,
    "bag-of-bonds": BagOfBonds,
    "coulomb": Coulomb,
    "sorted-coulomb": SortedCoulomb,
}
"""The descriptors that `fit` and `curves` take by name, and that a model's file can hold."""


def descriptor_for(choice: object, *frames: Dataset, one_kernel: bool = False) -> Descriptor:
    """The user's `choice`, with room for `frames`, and by default `Combined`.

    Where `one_kernel` is called for, the default is inverse distances if they suit, or local.
    """
    if choice is None and not one_kernel:
        return Combined().widened(*frames)
    if choice is None:
        with suppress(MfjaxError):
            return InverseDistances().widened(*frames)
    descriptor = resolved("local" if choice is None else choice, Descriptor, DESCRIPTORS).widened(*frames)
    if not is_built_in(descriptor):
        size, call = descriptor.n_atoms, type(descriptor).__call__
        found = traced(call, descriptor, f"{size} atoms", np.ones(size, int), np.ones((size, 3)))
        if getattr(found, "ndim", None) != 1 or found.dtype.kind != "f":
            raise MfjaxError(f"{name_of(descriptor)} returns {found}. Return one flat array of floats.")
    return descriptor


def name_of(descriptor: Descriptor) -> str:
    return name_in(DESCRIPTORS, descriptor)
