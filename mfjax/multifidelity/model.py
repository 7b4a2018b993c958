"""A fitted model: it predicts from frames, describes itself, and lives in one file."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import equinox as eqx
import numpy as np
from ase.data import chemical_symbols
from jaxtyping import Float

from mfjax.data import Dataset
from mfjax.data.files import create_file, open_file
from mfjax.data.store import read_dataset, write_dataset
from mfjax.errors import MfjaxError, about, require_float64
from mfjax.multifidelity.descriptors import DESCRIPTORS
from mfjax.multifidelity.domain import EXTRAPOLATE, Domain
from mfjax.multifidelity.kernels import KERNELS
from mfjax.multifidelity.offsets import Offset
from mfjax.multifidelity.record import Record
from mfjax.multifidelity.tiles import LARGEST_TILE, kernel_product, pad_rows
from mfjax.multifidelity.training import labels_at

FORMAT_VERSION = 1
_KIND = "kernel model"


class Model(eqx.Module):
    """Σ offsets + Σᵢ wᵢ k(query, xᵢ), to which a Δ method adds the query's baseline value.

    `offsets` has one entry for the cheapest learned level and one for each step up from it.
    `baseline_offset` is what a Δ model expects of a query's baseline value.
    """

    record: Record = eqx.field(static=True)
    domain: Domain
    weights: Float[np.ndarray, " frames"]
    offsets: tuple[Offset, ...]
    baseline_offset: Offset | None

    def predict(self, data: Dataset, *, extrapolate: bool = False) -> Float[np.ndarray, " frames"]:
        """The target level's value for each frame, in the labels' unit, computed a tile at a time.

        A frame unlike the training frames is refused, unless `extrapolate` is set.
        """
        require_float64("A kernel model")
        if not len(data):
            return np.zeros(0)
        values = self._baseline_values(data, extrapolate)
        frames = replace(data, labels={}, hamiltonians={})
        chunks = [slice(start, start + LARGEST_TILE) for start in range(0, len(data), LARGEST_TILE)]
        if not extrapolate:
            for chunk in chunks:
                self._check_composition(frames[chunk])
        domain = self.domain.covering(frames)
        kernel, weights = KERNELS[self.kernel](self.length_scale), pad_rows(self.weights[:, None])
        for chunk in chunks:
            part = frames[chunk]
            features = domain.descriptor.describe(part)
            if not extrapolate:
                domain.check_geometry(part, features)
            learned = kernel_product(kernel, pad_rows(features, "edge"), domain.features, weights)
            offsets = sum(offset(part) for offset in self.offsets)
            values[chunk] += np.asarray(learned)[: len(part), 0] + offsets
        return values

    def _check_composition(self, frames: Dataset) -> None:
        """Refuse frames whose atoms, charge or spin the training labels do not cover."""
        self.domain.check_composition(frames)
        for level, offset in zip(self.record.levels[-len(self.offsets) :], self.offsets, strict=True):
            doubtful = offset.doubt(frames) > 3 * np.nan_to_num(self.error)
            if doubtful.any():
                raise MfjaxError(
                    f"The labels at {level} do not determine the offset for the composition of frame "
                    f"{frames.ids[doubtful.argmax()]}. Label a few frames like it at that level, "
                    f"or {EXTRAPOLATE}."
                )

    def _baseline_values(self, data: Dataset, extrapolate: bool) -> Float[np.ndarray, " frames"]:
        offset, level = self.baseline_offset, self.record.levels[0]
        if offset is None:
            return np.zeros(len(data))
        with about(f"{self.method} adds each frame's value at {level}"):
            labels = labels_at(
                data, self.property_name, [level], self.unit, self.record.definition, self.domain.frames
            )
            values, expected = labels.values[:, 0], offset(data)
            allowed = 20 * offset.spread + 100 * offset.doubt(data) + 1e-9 * np.abs(values)
            odd = np.abs(values - expected) > allowed
            odd &= np.isin(data.numbers, [0, *offset.elements]).all(axis=1)
            if odd.any() and not extrapolate:
                raise MfjaxError(
                    f"Frame {data.ids[odd.argmax()]} has {values[odd.argmax()]:.6g}, where about "
                    f"{expected[odd.argmax()]:.6g} is expected. Check that job and the unit. "
                    f"If both are right, {EXTRAPOLATE}."
                )
        return values.copy()

    def save(self, path: str | Path) -> None:
        """Write one self-contained HDF5 file, which docs/multifidelity.md describes."""
        with create_file(path, _KIND, FORMAT_VERSION) as file:
            file.attrs["record"] = self.record.to_json()
            write_dataset(file.create_group("frames"), self.domain.frames)
            file.update(weights=self.weights, elements=self.domain.elements)
            named = {f"offsets/{index}": offset for index, offset in enumerate(self.offsets)}
            for name, offset in (named | {"baseline_offset": self.baseline_offset}).items():
                if offset is not None:
                    file.update(
                        {f"{name}/{field.name}": getattr(offset, field.name) for field in fields(offset)}
                    )

    @property
    def method(self) -> str:
        return self.record.method

    @property
    def property_name(self) -> str:
        return self.record.property_name

    @property
    def unit(self) -> str | None:
        return self.record.unit

    @property
    def target(self) -> str:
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
    def kernel(self) -> str:
        return self.record.kernel

    @property
    def length_scale(self) -> float:
        return self.record.length_scale

    @property
    def ridge(self) -> float:
        return self.record.ridge

    @property
    def error(self) -> float:
        """The leave-one-out MAE at the target level. It is NaN when the offsets use up every target label."""
        return self.record.error

    def __repr__(self) -> str:
        record, unit = self.record, f" {self.unit}" if self.unit else ""
        formulas = sorted(set(self.domain.formulas))
        symbols = ", ".join(chemical_symbols[number] for number in self.domain.descriptor.elements)
        molecules = ", ".join(formulas) if len(formulas) < 6 else f"{len(formulas)} formulas with {symbols}"
        tuned = ", ".join(record.tuned).replace("_", " ")
        rows = {
            "frames": f"{len(self.weights)} of {molecules}"
            + f", and {record.n_validation} for validation" * bool(record.n_validation),
            "labels": ", ".join(f"{level} {count}" for level, count in self.counts.items())
            + f"; {record.n_estimated} gaps were filled by estimates" * bool(record.n_estimated),
            "label cost": "not recorded" if self.cost is None else f"{self.cost:,.1f} CPU seconds",
            "kernel": f"{self.kernel} on {record.descriptor}, length scale {self.length_scale:.4g}, "
            f"ridge {self.ridge:.3g}" + f" (tuned: {tuned})" * bool(tuned),
            "error": "unknown, for lack of target labels"
            if np.isnan(self.error)
            else f"{self.error:.3g}{unit} (leave-one-out MAE; offsets alone give {record.spread:.3g})",
            "needs": f"each frame's value at {self.baseline}" if self.baseline else "geometries alone",
        }
        title = (
            f"{self.method} model of {self.property_name} at {self.target} ({self.unit or 'unit not stated'})"
        )
        return "\n".join([title, *(f"  {name:<12}{text}" for name, text in rows.items())])


def load(path: str | Path) -> Model:
    """Open a model that `Model.save` wrote."""
    require_float64("A kernel model")
    with open_file(path, _KIND, FORMAT_VERSION) as opened:
        file: Any = opened
        record = Record.from_json(file.attrs["record"])
        frames = read_dataset(file["frames"])

        def offset(name: str) -> Offset:
            return Offset(**{field.name: file[name][field.name][()] for field in fields(Offset)})

        descriptor = DESCRIPTORS[record.descriptor].covering(frames)
        return Model(
            record,
            Domain.of(frames, file["elements"][()], descriptor),
            file["weights"][()],
            tuple(offset(f"offsets/{index}") for index in range(len(file["offsets"]))),
            offset("baseline_offset") if "baseline_offset" in file else None,
        )
