"""How a model's frames become the rows of its regression."""

import equinox as eqx
import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from mfjax.data import Dataset
from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.kernels import Kernel, Radial
from mfjax.multifidelity.core.tiles import query_chunks
from mfjax.multifidelity.descriptors import Descriptor
from mfjax.multifidelity.descriptors.slopes import WithSlopes, as_values
from mfjax.multifidelity.regression.problem import Family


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
        features = descriptor.describe(frames[: owners.max() + 1])
        if displacements is not None:
            slopes = descriptor.describe(frames[owners], displacements)
            features = np.column_stack([features[owners], slopes, ~displacements.any(axis=(1, 2))])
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
        return self if wider == self.descriptor else Rows.of(wider, frames, self.owners, self.displacements)

    def describe(self, queries: Dataset, features: np.ndarray | None) -> Float[np.ndarray, "queries d"]:
        """Rows that stand for the values at `queries`, whose `features` the user may have given."""
        if self.descriptor is None:
            assert features is not None
            return features
        described = self.descriptor.describe(queries)
        return described if self.displacements is None else np.asarray(as_values(described))

    @property
    def family(self) -> Family:
        descriptor, has_slopes = self.descriptor, self.displacements is not None
        if descriptor is None:
            return Family()

        def lift(radial: Radial) -> Kernel:
            if has_slopes and radial.metric == "cityblock":
                raise MfjaxError("The Laplacian kernel has no slope at zero. Fit forces with another kernel.")
            return WithSlopes(descriptor.kernel(radial)) if has_slopes else descriptor.kernel(radial)

        smooth = tuple(name for name in descriptor.kernels if not (has_slopes and name == "laplacian"))
        return Family(smooth or ("gaussian",), lift)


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
