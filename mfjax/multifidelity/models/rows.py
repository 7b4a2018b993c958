"""How a model's frames become the rows of its regression."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import equinox as eqx
import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from mfjax.data import Dataset
from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.kernels import Kernel, gram_matrix
from mfjax.multifidelity.core.tiles import query_chunks
from mfjax.multifidelity.descriptors import Descriptor
from mfjax.multifidelity.descriptors.coordinates import coordinates_of
from mfjax.multifidelity.descriptors.slopes import as_values
from mfjax.multifidelity.objects import parameters_of
from mfjax.multifidelity.regression.factoring import BLOCK
from mfjax.multifidelity.regression.family import Family
from mfjax.multifidelity.regression.tuning import best_candidate

_SAMPLE = 8


class Rows(eqx.Module):
    """The training rows' `features`, from `descriptor` or, where that is None, from the user.

    Row i belongs to frame `owners[i]`. In a model trained on forces it is the slope along `displacements[i]`,
    or the value where that is zero.
    """

    descriptor: Descriptor | None
    owners: Int[np.ndarray, " rows"]
    displacements: Float[np.ndarray, "rows atoms 3"] | None
    features: Float[np.ndarray, "rows d"]

    @classmethod
    def of(
        cls,
        descriptor: Descriptor,
        frames: Dataset,
        owners: Int[np.ndarray, " rows"],
        displacements: Float[np.ndarray, "rows atoms 3"] | None,
    ) -> "Rows":
        features = _features(descriptor.describe, frames, owners, displacements)
        return cls(descriptor, owners, displacements, features)

    def leading(self, count: int) -> "Rows":
        """The first `count` rows."""
        moved = None if self.displacements is None else self.displacements[:count]
        return Rows(self.descriptor, self.owners[:count], moved, self.features[:count].copy())

    def covering(self, frames: Dataset, queries: Dataset) -> "Rows":
        """The rows of the training `frames`, widened with zeros if a query needs more room."""
        if (wider := self.descriptor) is None:
            return self
        for chunk in query_chunks(len(queries)):
            wider = wider.widened(queries[chunk])
        return self if wider is self.descriptor else Rows.of(wider, frames, self.owners, self.displacements)

    def describe(self, queries: Dataset, features: np.ndarray | None) -> Float[np.ndarray, "queries d"]:
        """Rows that stand for the values at `queries`, whose `features` the user may have given."""
        if self.descriptor is None:
            assert features is not None
            return features
        described = self.descriptor.describe(queries)
        return described if self.displacements is None else np.asarray(as_values(described))

    @property
    def family(self) -> Family:
        """What lifts a kernel to these rows."""
        return Family(self.descriptor, self.displacements is not None)

    def tuned(
        self, frames: Dataset, family: Family, terms: Callable[[], Float[np.ndarray, "rows terms"]]
    ) -> tuple["Rows", Family]:
        """The rows of `frames` and their checked `family`, with any descriptor tuned to `terms()`."""
        family.check(self.features[:BLOCK])
        if self.descriptor is None or not parameters_of(self.descriptor):
            return self, family
        leading, describe = self.leading(BLOCK), partial(coordinates_of, self.descriptor)
        coordinates = _features(describe, frames, leading.owners, leading.displacements)
        kernel, descriptor = best_candidate(family, self.descriptor, coordinates, terms())[0]
        assert descriptor is not None
        family = replace(family, descriptor=descriptor, kernels=(kernel,), started=True)
        return Rows.of(descriptor, frames, self.owners, self.displacements), family

    def sample(self, kernel: Kernel) -> Float[np.ndarray, "few few"]:
        """A lifted kernel's values among a few rows, by which to tell later that it is still the same."""
        return np.asarray(gram_matrix(kernel, self.features[:_SAMPLE]))

    def reproduce(self, kernel: Kernel, sample: Float[np.ndarray, "few few"]) -> bool:
        """Whether these rows give the `sample` of others, but for rounding."""
        try:
            found = self.sample(kernel)
        except (TypeError, ValueError):  # the kernel was made for another number of features
            return False
        noise = max(np.finfo(part.dtype).eps for part in (found, sample)) ** 0.5
        return bool(np.abs(found - sample).max() <= 10 * noise * np.abs(sample).max())


def _features(
    describe: Callable[..., np.ndarray], frames: Dataset, owners: np.ndarray, displacements: np.ndarray | None
) -> Float[np.ndarray, "rows d"]:
    features = describe(frames[: owners.max() + 1])
    if displacements is None:
        return features
    slopes = describe(frames[owners], displacements)
    return np.column_stack([features[owners], slopes, ~displacements.any(axis=(1, 2))])


def checked_features(
    features: ArrayLike, count: int, width: int | None = None
) -> Float[np.ndarray, "frames d"]:
    """The user's features in float64, with a row for each of `count` frames."""
    array = np.asarray(features)
    if array.dtype.kind not in "biuf" or array.ndim != 2 or array.shape != (count, width or array.shape[1]):
        raise MfjaxError(
            f"The features must be numbers of shape ({count}, {width or 'any'}), a row for each frame, "
            f"and are {array.dtype} of shape {array.shape}."
        )
    finite = np.isfinite(array).all(axis=1)
    if not finite.all():
        raise MfjaxError(
            f"The features in row {finite.argmin()} are not all finite. Mend or remove that frame."
        )
    return array.astype(float)
