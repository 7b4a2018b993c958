"""A fitted model: it predicts from frames, describes itself, and lives in one file."""

from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, overload

import jax
import numpy as np
from jax.core import eval_context
from jaxtyping import Float
from numpy.typing import ArrayLike

from mfjax.data import Dataset, Labels
from mfjax.data.offsets import design_of
from mfjax.data.readers.reading import Source, as_dataset
from mfjax.errors import MfjaxError, about
from mfjax.multifidelity.checks.labels import check_atoms
from mfjax.multifidelity.core.expansions import SiteExpansion
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.core.tiles import query_chunks
from mfjax.multifidelity.descriptors import Descriptor, name_of
from mfjax.multifidelity.models.potential import Potential, with_forces
from mfjax.multifidelity.models.rows import Rows, checked_features
from mfjax.multifidelity.models.selection import labels_at
from mfjax.multifidelity.models.storage import Contents, read_model, write_model
from mfjax.multifidelity.models.summary import summary
from mfjax.multifidelity.objects import is_built_in
from mfjax.runtime.devices import gather
from mfjax.runtime.precision import refuse_rounding, require_precision

_FRAMES_PER_GRADIENT = 32


class Model(Contents):
    """Σ offsets + Σᵢ wᵢ k(query, xᵢ), to which a Δ method adds the query's baseline value."""

    @overload
    def predict(
        self,
        data: Source,
        *,
        return_std: Literal[False] = False,
        features: ArrayLike | None = None,
        extrapolate: bool = False,
    ) -> np.ndarray: ...

    @overload
    def predict(
        self,
        data: Source,
        *,
        return_std: Literal[True],
        features: ArrayLike | None = None,
        extrapolate: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]: ...

    def predict(
        self,
        data: Source,
        *,
        return_std: bool = False,
        features: ArrayLike | None = None,
        extrapolate: bool = False,
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The target level's value for each frame, in the labels' unit, computed a tile at a time.

        With `return_std` it comes with a deviation, and 90% of errors lie within 1.645 of those. A model of
        your own features needs the frames' `features`. A frame unlike the training frames is refused,
        unless `extrapolate` is set.
        """
        values, deviations = self._predicted(data := as_dataset(data), return_std, features, extrapolate)
        return (values, self.surrogate.std(deviations, self.design(data))) if return_std else values

    def _predicted(
        self, data: Dataset, with_deviations: bool, features: ArrayLike | None, extrapolate: bool
    ) -> Float[np.ndarray, "2 frames"]:
        """The values and, if they are wanted, the deviations behind all error bars."""
        require_precision("A kernel model")
        refuse_rounding(self.record.float32)
        if (features is None) == (self.rows.descriptor is None):
            needs = "needs each frame's features" if features is None else "makes its own features: pass none"
            raise MfjaxError(f"This model {needs}.")
        own = None if features is None else checked_features(features, len(data), self.rows.features.shape[1])
        results = np.zeros((2, len(data)))
        if len(data):
            results[0], chunks = self._baseline_values(data, extrapolate), query_chunks(len(data))
            for chunk in chunks:
                self._check(data[chunk].bare(), extrapolate)
            model = self.covering(data)
            rows, mean = model.rows, self.surrogate.mean(model.rows.family, model.rows.points)
            deviate = model.deviations if with_deviations else lambda x: np.zeros(len(x))

            def prepare(chunk: slice, place: int) -> Iterator[list[np.ndarray]]:
                """One device's part of a chunk: its features, its design and its deviations."""
                start, stop, _ = chunk.indices(len(data))
                size = -(-(stop - start) // jax.device_count())
                span = slice(start + place * size, min(start + (place + 1) * size, stop))
                if len(part := data[span]):
                    described = rows.descriptor.describe(part) if rows.descriptor else np.asarray(own)[span]
                    yield [described, self.design(part), deviate(described)]

            for chunk in chunks:
                parts = map(np.concatenate, zip(*gather(partial(prepare, chunk)), strict=True))
                described, design, deviations = parts
                results[:, chunk] += [mean(described, design), deviations]
        return results

    @cached_property
    def deviations(self) -> Callable[[np.ndarray], np.ndarray]:
        """The kernel's own, as a function of features. Its factors are kept for later calls."""
        return self.surrogate.deviations(self.rows.family, self.rows.points)

    def label(self, data: Source, *, features: ArrayLike | None = None, extrapolate: bool = False) -> Dataset:
        """The frames with the predictions as their only labels, and the error bars as the property `std`.

        An energy comes with its forces if the model has them, and so does what was learned from forces.
        Their error bars, if they are known, are the forces of `std`.
        """
        values, deviations = self._predicted(data := as_dataset(data), True, features, extrapolate)
        std, force_std = self.surrogate.std(deviations, self.design(data)), None
        has_forces = (
            self.descriptor and not self.baseline and (self.property_name == "energy" or self.record.n_forces)
        )
        forces = self.forces(data, extrapolate=True)[:, None] if has_forces else None
        if has_forces and self.surrogate.force_law and np.isfinite(std).all():
            force_std = self.surrogate.force_std(deviations, data.numbers)[:, None]
        labels = partial(Labels.from_array, levels=[self.target], unit=self.unit)
        frames = data.bare().with_labels(self.property_name, labels(values[:, None], forces=forces))
        return replace(frames, theory=()).with_labels(
            "std", labels(np.where(np.isinf(std), np.nan, std)[:, None], forces=force_std)
        )

    def covering(self, frames: Dataset) -> "Model":
        """The same model with room for `frames`. Making room costs all its descriptors again."""
        return self if (rows := self._rows_for(frames)) is self.rows else replace(self, rows=rows)

    def potential(self, frame: Source, *, extrapolate: bool = False) -> Potential:
        """The prediction for one frame or `ase.Atoms`, as a pure function of its positions."""
        frame = as_dataset(frame)
        if len(frame) != 1:
            raise MfjaxError(f"A potential is that of one frame, and there are {len(frame)}. Pass data[row].")
        return self._potentials(frame, extrapolate).of_frames(0)

    def forces(self, data: Source, *, extrapolate: bool = False) -> Float[np.ndarray, "frames atoms 3"]:
        """Minus the gradient of each frame's prediction, in the labels' unit per Å. Padded atoms get zero."""
        data = as_dataset(data)
        forces = np.zeros_like(data.positions)
        if len(data):
            whole, size = self._potentials(data, extrapolate), 1 if len(data) < 8 else _FRAMES_PER_GRADIENT
            for start in range(0, len(data), size):
                rows = np.arange(start, start + size).clip(max=len(data) - 1) if size > 1 else start
                forces[rows] = with_forces(whole.of_frames(rows))(data.positions[rows])[1]
        return forces

    def force_std(self, data: Source, *, extrapolate: bool = False) -> Float[np.ndarray, "frames atoms 3"]:
        """The error bars of `forces`. They are infinite unless some target labels came with forces."""
        deviations = self._predicted(data := as_dataset(data), True, None, extrapolate)[1]
        return self.surrogate.force_std(deviations, data.numbers)

    def _potentials(self, data: Dataset, extrapolate: bool) -> Potential:
        require_precision("A kernel model")
        refuse_rounding(self.record.float32)
        frames = data.bare()
        self._check(frames, extrapolate)
        model = self.covering(frames)
        if (descriptor := model.rows.descriptor) is None or self.baseline:
            raise MfjaxError(
                "Forces need a model of geometries alone. Fit with a descriptor, and no Δ method."
            )
        offsets = np.sum([offset(self.design(frames)) for offset in self.surrogate.offsets], axis=0)
        by_frame = (
            descriptor.arranged(frames)[0],
            descriptor.order(frames),
            descriptor.topology(frames),
            offsets,
        )
        return Potential(jax.device_put(descriptor), model._terms, *by_frame, int(frames.n_atoms.max()))

    @cached_property
    def _terms(self) -> list[SiteExpansion]:
        family, points = self.rows.family, self.rows.points
        with eval_context():  # what is kept must not belong to a trace
            return jax.device_put(
                [term for e in self.surrogate.expansions for term in e.by_site(family, points)]
            )

    def design(self, frames: Dataset) -> Float[np.ndarray, "frames terms"]:
        """What the offsets of these frames are linear in."""
        return design_of(frames.numbers, self.domain.elements)[:, : len(self.surrogate.offsets[0].shares)]

    def _rows_for(self, queries: Dataset) -> Rows:
        """The training rows, with room for `queries`."""
        rows, first = self.rows.covering(queries), self.surrogate.expansions[0].setting.kernel
        harmless = rows is self.rows or is_built_in(rows.descriptor, first)
        if not (harmless or rows.reproduce(first, self.rows.sample(first))):
            raise MfjaxError(
                "A frame has more atoms or other elements than the training frames, and making room for it "
                f"changes the values of {self.kernel} on {self.descriptor}. Let padding atoms, whose "
                "number is zero, change no value, or train on such frames too."
            )
        return rows

    def _check(self, frames: Dataset, extrapolate: bool) -> None:
        check_atoms(frames)
        if not extrapolate:
            offsets = self.surrogate.offsets
            by_level = dict(zip(self.record.levels[-len(offsets) :], offsets, strict=True))
            tolerance = float(np.nan_to_num(np.fmax(3 * self.error, self.surrogate.offsets_error)))
            self.domain.check(frames, self.rows.descriptor, by_level, tolerance)

    def _baseline_values(self, data: Dataset, extrapolate: bool) -> Float[np.ndarray, " frames"]:
        if self.baseline_offset is None:
            return np.zeros(len(data))
        with about(f"{self.method} adds each frame's value at {self.baseline}"):
            values = self._labels(data, self.record.levels[0])
            if not extrapolate:
                self.domain.check_baseline(data, values, self.baseline_offset)
        return values

    def _labels(self, data: Dataset, level: str) -> Float[np.ndarray, " frames"]:
        name, definition = self.property_name, self.record.definition
        return labels_at(data, name, [level], self.unit, definition, self.domain.frames).values[:, 0]

    def save(self, path: str | Path) -> None:
        """Write one self-contained HDF5 file."""
        write_model(path, self)

    def plot(self, test: Dataset | None = None, **options: Any) -> Any:
        """A figure of held-out predictions against labels, or of the errors and error bars on `test`.

        The `options` go to `predict`.
        """
        from mfjax.multifidelity.models.figures import error_figure, fit_figure

        if test is None:
            return fit_figure(self.surrogate.held_out, self.counts, self.property_name, self.unit)
        truth = self._labels(test, self.target)
        predictions, std = self.predict(test, return_std=True, **options)
        return error_figure(predictions - truth, std, self.property_name, self.unit)

    @property
    def method(self) -> str:
        """One of `METHODS`."""
        return self.record.method

    @property
    def property_name(self) -> str:
        """The property that was learned."""
        return self.record.property_name

    @property
    def unit(self) -> str | None:
        """That of the labels, and so of the predictions."""
        return self.record.unit

    @property
    def target(self) -> str:
        """The level that is predicted."""
        return self.record.levels[-1]

    @property
    def baseline(self) -> str | None:
        """The level at which every query needs a label, or None if its geometry is enough."""
        return None if self.baseline_offset is None else self.record.levels[0]

    @property
    def counts(self) -> dict[str, int]:
        """The labels used at each level, validation labels included."""
        return dict(zip(self.record.levels, self.record.counts, strict=True))

    @property
    def cost(self) -> float | None:
        """The CPU seconds of those labels, or None unless all are known."""
        return self.record.cost

    @property
    def descriptor(self) -> str | None:
        """Its name in `DESCRIPTORS` or else its class's, and None for features of your own."""
        return self.rows.descriptor and name_of(self.rows.descriptor)

    @property
    def kernel(self) -> str:
        """Its name in `KERNELS`, or else its class's. That of the descriptor `combined` is "sum"."""
        return self.surrogate.expansions[0].setting.name

    @property
    def tuned_kernel(self) -> Kernel:
        """The kernel object of the cheapest level, with its tuned parameters."""
        return jax.device_put(self.surrogate.expansions[0].setting.kernel)

    @property
    def tuned_descriptor(self) -> Descriptor | None:
        """The descriptor object, with its tuned parameters and room for the training frames."""
        return jax.device_put(self.rows.descriptor)

    @property
    def length_scale(self) -> float:
        """That of `tuned_kernel`, or NaN if it has no single one. Dearer levels may have their own."""
        return self.surrogate.expansions[0].setting.length_scale

    @property
    def ridge(self) -> float:
        """λ, which was added to the kernel's diagonal."""
        return self.surrogate.expansions[0].setting.ridge

    @property
    def error(self) -> float:
        """The cross-validated MAE for frames like the training frames. NaN if offsets use up the labels."""
        return self.surrogate.error

    @property
    def new_error(self) -> float:
        """The same for a new molecule, stretch or region, whose neighbours were all left out with it."""
        return self.surrogate.new_error

    @property
    def force_error(self) -> float:
        """The cross-validated MAE of a force's component, in `unit` per Å. NaN if the target has none."""
        return self.surrogate.force_error

    @property
    def approximation_error(self) -> float:
        """The MAE that inducing points leave on the other training rows. Zero for an exact fit."""
        return self.surrogate.approximation_error

    def __getstate__(self) -> dict[str, Any]:
        """A copy for another process leaves out what was kept for speed."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        return summary(self)


def load(path: str | Path) -> Model:
    """Open a model that `Model.save` wrote."""
    require_precision("A kernel model")
    return Model(*read_model(path))
