"""How a model's frames become the rows of its regression."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from mfjax.data import Dataset, Labels
from mfjax.data.composition import pair_distances
from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.kernels import Kernel, gram_matrix
from mfjax.multifidelity.core.tiles import query_chunks
from mfjax.multifidelity.descriptors import Descriptor
from mfjax.multifidelity.descriptors.coordinates import coordinates_of
from mfjax.multifidelity.descriptors.slopes import force_rows
from mfjax.multifidelity.objects import parameters_of
from mfjax.multifidelity.regression.family import BLOCK, Family
from mfjax.multifidelity.regression.ordering import depths_of
from mfjax.multifidelity.regression.problem import MOST_PLACED
from mfjax.multifidelity.regression.slopes import Points, Slopes, spelled_out
from mfjax.multifidelity.regression.tuning.choice import best_candidate

_SAMPLE = 8
_PLACED_ATOMS = 24


class Rows(eqx.Module):
    """The training `frames` with their `features`, from `descriptor` or, where that is None, from the user.

    Row i belongs to frame `owners[i]`. In a model trained on forces it is the slope along `displacements[i]`,
    or the value where that is zero.
    """

    descriptor: Descriptor | None
    frames: Dataset
    owners: Int[np.ndarray, " rows"]
    displacements: Float[np.ndarray, "rows atoms 3"] | None
    features: Float[np.ndarray, "frames d"]

    @classmethod
    def of(
        cls,
        descriptor: Descriptor,
        frames: Dataset,
        owners: Int[np.ndarray, " rows"],
        displacements: Float[np.ndarray, "rows atoms 3"] | None,
    ) -> "Rows":
        frames = frames[: owners.max() + 1]
        return cls(descriptor, frames, owners, displacements, descriptor.describe(frames))

    @property
    def points(self) -> Points:
        """The rows as the regression reads them."""
        return self._points(self.features, self.descriptor and self.descriptor.describe)

    def _points(self, features: np.ndarray, describe: Callable[..., np.ndarray] | None) -> Points:
        if self.displacements is None or describe is None:
            return features
        shares, width = 1.0 * self._is_value, int(np.bincount(self.owners).max())

        def along(frames: np.ndarray, motions: np.ndarray) -> np.ndarray:
            return describe(self.frames[frames], motions)

        return Slopes(features, self.owners, shares, self.displacements, along, width)

    @property
    def coordinates(self) -> Float[np.ndarray, "placed _d"]:
        """By which neighbours are found: the atoms and their distances, or else the user's features.

        The atoms keep the file's order, which copies and frames of one trajectory share. A descriptor hides
        it, and with it the few slow motions that tell one stretch from another.
        """
        if self.descriptor is None:
            return self.features[:MOST_PLACED]
        numbers, positions = (
            a[:MOST_PLACED, :_PLACED_ATOMS] for a in (self.frames.numbers, self.frames.positions)
        )
        i, j = np.tril_indices(numbers.shape[1], -1)
        return np.hstack([numbers, pair_distances(positions) * (numbers[:, i] * numbers[:, j] > 0)])

    def design(self, terms: Float[np.ndarray, "frames terms"]) -> Float[np.ndarray, "rows terms"]:
        """What the offsets of each row are linear in, given that of each frame. A slope has none."""
        return terms[self.owners] * self._is_value[:, None]

    @property
    def _is_value(self) -> Bool[np.ndarray, " rows"]:
        moved = self.displacements
        return np.ones(len(self.owners), bool) if moved is None else np.asarray(~moved.any(axis=(1, 2)))

    def leading(self, count: int) -> "Rows":
        """The first `count` rows."""
        moved, owners = (
            None if self.displacements is None else self.displacements[:count],
            self.owners[:count],
        )
        used = slice(owners.max() + 1)
        return Rows(self.descriptor, self.frames[used], owners, moved, self.features[used].copy())

    def described_by(self, descriptor: Descriptor) -> "Rows":
        if descriptor is self.descriptor:
            return self
        return Rows.of(descriptor, self.frames, self.owners, self.displacements)

    def covering(self, queries: Dataset) -> "Rows":
        """The same rows, widened with zeros if a query needs more room."""
        if (wider := self.descriptor) is None:
            return self
        for chunk in query_chunks(len(queries)):
            wider = wider.widened(queries[chunk])
        return self.described_by(wider)

    @property
    def family(self) -> Family:
        """What lifts a kernel to these rows."""
        return Family(self.descriptor, self.displacements is not None)

    def tuned(self, family: Family, terms: Callable[[], Float[np.ndarray, "rows terms"]]) -> Family:
        """`family` once it is checked on these rows, with any descriptor tuned to `terms()`."""
        leading = self.leading(BLOCK)
        family.check(leading.points)
        if self.descriptor is None or not parameters_of(self.descriptor):
            return family
        describe = partial(coordinates_of, self.descriptor)
        coordinates = leading._points(describe(leading.frames), describe)
        kernel, descriptor = best_candidate(family, self.descriptor, coordinates, terms())[0]
        return replace(family, descriptor=descriptor, kernels=(kernel,), started=True)

    def sample(self, kernel: Kernel) -> Float[np.ndarray, "few few"]:
        """The kernel's values among a few rows, by which to tell later that it is still the same."""
        return np.asarray(gram_matrix(self.family.on_rows(kernel), spelled_out(self.points[:_SAMPLE])))

    def reproduce(self, kernel: Kernel, sample: Float[np.ndarray, "few few"]) -> bool:
        """Whether these rows give the `sample` of others, but for rounding."""
        try:
            found = self.sample(kernel)
        except (TypeError, ValueError):  # the kernel was made for another number of features
            return False
        noise = max(np.finfo(part.dtype).eps for part in (found, sample)) ** 0.5
        return bool(np.abs(found - sample).max() <= 10 * noise * np.abs(sample).max())


def labelled_rows(
    frames: Dataset, labels: Labels, *, by_level: bool = True
) -> tuple[
    Int[np.ndarray, " rows"], Float[np.ndarray, "rows atoms 3"] | None, Float[np.ndarray, "rows levels"]
]:
    """The owners, displacements and labels of a row for each frame and each component of its forces.

    They come frame by frame, the value first. With `by_level`, the rows of dearer levels lead.
    """
    owners = np.arange(len(frames))
    if not labels.force_mask.any():
        return owners, None, labels.values
    moved, motions, slopes = force_rows(frames, labels)
    owners, values = np.concatenate([owners, moved]), np.vstack([labels.values, slopes])
    order = np.lexsort((owners, -depths_of(~np.isnan(values)) * by_level))
    return owners[order], np.concatenate([np.zeros_like(frames.positions), motions])[order], values[order]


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
