"""A model's parts in one HDF5 file, which docs/multifidelity.md describes."""

import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mfjax.data.offsets import Offset
from mfjax.data.store import read_dataset, write_dataset
from mfjax.disk.files import create_file, open_file
from mfjax.multifidelity.checks.queries import Domain
from mfjax.multifidelity.descriptors import DESCRIPTORS, name_of
from mfjax.multifidelity.models.record import Record
from mfjax.multifidelity.models.rows import Rows
from mfjax.multifidelity.regression.problem import Setting
from mfjax.multifidelity.regression.surrogate import Expansion, Surrogate

FORMAT_VERSION = 1
_KIND = "kernel model"
_ERRORS = ("error", "offsets_error", "approximation_error", "force_error")


class Contents(NamedTuple):
    record: Record
    domain: Domain
    rows: Rows
    surrogate: Surrogate
    baseline_offset: Offset | None


def write_model(path: str | Path, contents: Contents) -> None:
    record, domain, rows, surrogate, baseline = contents
    arrays: dict[str, Any] = {"elements": domain.elements, "owners": rows.owners}
    arrays |= {name: getattr(surrogate, name) for name in ("part_errors", *_ERRORS)}
    if rows.displacements is not None:
        arrays["displacements"] = rows.displacements
    offsets = {f"offsets/{index}": offset for index, offset in enumerate(surrogate.offsets)}
    for name, offset in (offsets | ({} if baseline is None else {"baseline_offset": baseline})).items():
        arrays |= {f"{name}/{field.name}": getattr(offset, field.name) for field in fields(offset)}
    for index, expansion in enumerate(surrogate.expansions):
        arrays |= {
            f"expansions/{index}/{name}": getattr(expansion, name)
            for name in ("weights", "sizes", "amplitudes")
        }
    with create_file(path, _KIND, FORMAT_VERSION) as file:
        file.attrs["record"] = json.dumps(asdict(record))
        file.attrs["settings"] = json.dumps([expansion.setting for expansion in surrogate.expansions])
        if rows.descriptor is None:
            arrays["features"] = rows.features
        else:
            file.attrs.update(descriptor=name_of(rows.descriptor), layout=json.dumps(asdict(rows.descriptor)))
        write_dataset(file.create_group("frames"), domain.frames)
        file.update(arrays)


def read_model(path: str | Path) -> Contents:
    with open_file(path, _KIND, FORMAT_VERSION) as opened:
        file: Any = opened
        frames, owners = read_dataset(file["frames"]), file["owners"][()]
        if "features" in file:
            rows = Rows(None, owners, None, file["features"][()])
        else:
            descriptor = DESCRIPTORS[file.attrs["descriptor"]](**_fields(file.attrs["layout"]))
            displacements = file["displacements"][()] if "displacements" in file else None
            rows = Rows.of(descriptor, frames, owners, displacements)

        def offset(name: str) -> Offset:
            return Offset(**{field.name: file[name][field.name][()] for field in fields(Offset)})

        def expansion(index: int, setting: Setting) -> Expansion:
            weights, sizes, amplitudes = (
                file[f"expansions/{index}/{k}"][()] for k in ("weights", "sizes", "amplitudes")
            )
            return Expansion(setting, rows.family.kernel(setting), weights, tuple(sizes.tolist()), amplitudes)

        surrogate = Surrogate(
            tuple(
                expansion(i, Setting(*setting))
                for i, setting in enumerate(json.loads(file.attrs["settings"]))
            ),
            tuple(offset(f"offsets/{index}") for index in range(len(file["offsets"]))),
            file["part_errors"][()],
            **{name: float(file[name][()]) for name in _ERRORS if name in file},
        )
        return Contents(
            Record(**_fields(file.attrs["record"])),
            Domain.of(frames, np.asarray(file["elements"])),
            rows,
            surrogate,
            offset("baseline_offset") if "baseline_offset" in file else None,
        )


def _fields(text: str) -> dict[str, Any]:
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in json.loads(text).items()
    }
