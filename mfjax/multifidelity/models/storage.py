"""A model's parts in one HDF5 file, which docs/multifidelity.md describes."""

import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import equinox as eqx
import numpy as np

from mfjax.data.offsets import Offset
from mfjax.data.store import read_dataset, write_dataset
from mfjax.disk.files import create_file, open_file
from mfjax.errors import MfjaxError
from mfjax.multifidelity.checks.queries import Domain
from mfjax.multifidelity.descriptors.combined import Blend
from mfjax.multifidelity.models.blueprints import blueprint_of, built_from, entry, registered
from mfjax.multifidelity.models.record import Record
from mfjax.multifidelity.models.rows import Rows
from mfjax.multifidelity.objects import is_built_in, with_parameters
from mfjax.multifidelity.regression.errors.calibration import ForceLaw, Law
from mfjax.multifidelity.regression.family import Setting
from mfjax.multifidelity.regression.surrogate import Expansion, Surrogate

FORMAT_VERSION = 4
_KIND = "kernel model"
_ERRORS = ("error", "offsets_error", "approximation_error", "force_error", "new_error")


class Contents(eqx.Module):
    """All that a model holds. `baseline_offset` is what a Δ model expects of a query's baseline value."""

    record: Record = eqx.field(static=True)
    domain: Domain
    rows: Rows
    surrogate: Surrogate
    baseline_offset: Offset | None


def write_model(path: str | Path, contents: Contents) -> None:
    domain, rows, surrogate = contents.domain, contents.rows, contents.surrogate
    arrays: dict[str, Any] = {"elements": domain.elements, "owners": rows.owners}
    arrays |= {name: getattr(surrogate, name) for name in ("part_errors", *_ERRORS)}
    arrays |= {"places": surrogate.places, "law": np.array(surrogate.law)}
    if surrogate.force_law:
        arrays |= {"force_law": np.array(surrogate.force_law.law), "force_scales": surrogate.force_law.scales}
    if surrogate.held_out is not None:
        arrays["held_out"] = surrogate.held_out
    if rows.displacements is not None:
        arrays["displacements"] = rows.displacements
    offsets = {f"offsets/{index}": offset for index, offset in enumerate(surrogate.offsets)}
    if contents.baseline_offset is not None:
        offsets["baseline_offset"] = contents.baseline_offset
    for name, offset in offsets.items():
        arrays |= {f"{name}/{field.name}": getattr(offset, field.name) for field in fields(offset)}
    for index, expansion in enumerate(surrogate.expansions):
        arrays |= {
            f"expansions/{index}/{name}": getattr(expansion, name)
            for name in ("weights", "sizes", "amplitudes")
        }
    if rows.descriptor is None:
        arrays["features"] = rows.features
    attributes = {"record": json.dumps(asdict(contents.record))}
    settings = [expansion.setting for expansion in surrogate.expansions]
    if is_built_in(rows.descriptor, settings[0].kernel):
        attributes["settings"] = json.dumps(list(map(_stored, settings)))
        if (descriptor := rows.descriptor) is not None:
            attributes.update(descriptor=entry(descriptor)[1], layout=json.dumps(asdict(descriptor)))
    else:
        parameters: list[np.ndarray] = []
        attributes["objects"] = json.dumps(
            blueprint_of([rows.descriptor, *(s[:2] for s in settings)], parameters)
        )
        arrays |= {f"parameters/{index}": array for index, array in enumerate(parameters)}
        arrays["sample"] = rows.sample(settings[0].kernel)
    with create_file(path, _KIND, FORMAT_VERSION) as file:
        file.attrs.update(attributes)
        write_dataset(file.create_group("frames"), domain.frames)
        file.update(arrays)


def read_model(path: str | Path) -> tuple:
    """The fields of `Contents`."""
    with open_file(path, _KIND, FORMAT_VERSION) as opened:
        file: Any = opened
        frames, owners = read_dataset(file["frames"]), file["owners"][()]
        descriptor, *settings = _objects(file)
        if descriptor is None:
            rows = Rows(None, frames, owners, None, file["features"][()])
        else:
            displacements = file["displacements"][()] if "displacements" in file else None
            rows = Rows.of(descriptor, frames, owners, displacements)

        def offset(name: str) -> Offset:
            return Offset(**{field.name: file[name][field.name][()] for field in fields(Offset)})

        def expansion(index: int, setting: Setting) -> Expansion:
            weights, sizes, amplitudes = (
                file[f"expansions/{index}/{k}"][()] for k in ("weights", "sizes", "amplitudes")
            )
            return Expansion(setting, weights, tuple(sizes.tolist()), amplitudes)

        surrogate = Surrogate(
            tuple(expansion(i, Setting(*setting)) for i, setting in enumerate(settings)),
            tuple(offset(f"offsets/{index}") for index in range(len(file["offsets"]))),
            file["part_errors"][()],
            **{name: float(file[name][()]) for name in _ERRORS if name in file},
            **_error_bars(file),
        )
        if "sample" in file and not rows.reproduce(settings[0][0], file["sample"][()]):
            raise MfjaxError(
                f"The registered kernel or descriptor gives other values than when {path} was saved. "
                "Register the classes that it was fitted with, or fit it again."
            )
        return (
            Record(**_fields(file.attrs["record"])),
            Domain.of(frames, np.asarray(file["elements"])),
            rows,
            surrogate,
            offset("baseline_offset") if "baseline_offset" in file else None,
        )


def _error_bars(file: Any) -> dict[str, Any]:
    """Before format 4 a file has none of these, and the defaults give the error bars that it had."""
    found: dict[str, Any] = (
        {"places": file["places"][()], "law": Law(*file["law"][()])} if "law" in file else {}
    )
    if "force_law" in file:
        found["force_law"] = ForceLaw(Law(*file["force_law"][()]), file["force_scales"][()])
    return found | ({"held_out": file["held_out"][()]} if "held_out" in file else {})


def _objects(file: Any) -> list[Any]:
    """The descriptor or None, and then each expansion's kernel and ridges."""
    if "objects" in file.attrs:
        return built_from(json.loads(file.attrs["objects"]), file)
    objects: list[Any] = [None]
    if "features" not in file:
        objects = [registered("DESCRIPTORS", file.attrs["descriptor"])(**_fields(file.attrs["layout"]))]
    for name, values, *ridges in json.loads(file.attrs["settings"]):
        if isinstance(values, dict):
            kernel = Blend({component: np.array(row) for component, row in values.items()})
        else:
            kernel = with_parameters(registered("KERNELS", name)(1.0), {"length_scale": np.array(values)})
        objects.append((kernel, *ridges))
    return objects


def _stored(setting: Setting) -> list[Any]:
    if isinstance(setting.kernel, Blend):
        amplitudes = {name: np.asarray(row).tolist() for name, row in setting.kernel.amplitudes.items()}
        return [setting.name, amplitudes, *setting[1:]]
    return [entry(setting.kernel)[1], setting.length_scale, setting.ridge]


def _fields(text: str) -> dict[str, Any]:
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in json.loads(text).items()
    }
