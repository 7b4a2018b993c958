"""`mfjax predict`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from mfjax.cli.options import (
    Allow,
    Distributed,
    FeaturesFile,
    Float32,
    FramesFile,
    LabelTables,
    LevelNetwork,
    Output,
)
from mfjax.errors import about

_COLUMNS = ("id", "prediction", "std")


def predict(
    model: Annotated[Path, typer.Argument(help="A model from `mfjax fit`.")],
    frames: FramesFile,
    output: Output,
    labels: LabelTables = None,
    features: FeaturesFile = None,
    network: LevelNetwork = None,
    extrapolate: Annotated[
        bool, typer.Option("--extrapolate", help="Predict even frames that are unlike the training frames.")
    ] = False,
    float32: Float32 = False,
    distributed: Distributed = False,
    allow: Allow = None,
) -> None:
    """Write each frame's prediction and std as CSV or, with forces, as extxyz. Δ models need a baseline."""
    from mfjax import multifidelity
    from mfjax.data.extxyz import check_unit, write_extxyz
    from mfjax.data.readers.companions import read_array
    from mfjax.data.tables.writing import write_table
    from mfjax.data.units import is_energy
    from mfjax.disk.files import save_somewhere
    from mfjax.disk.overwriting import check_output, is_xyz
    from mfjax.runtime.devices import is_first_host
    from mfjax.workflows.queries import read_queries

    kind, columns = ("xyz of predictions", ()) if is_xyz(output) else ("table", _COLUMNS)
    check_output(output, kind, model, frames, *labels or [], features, network, columns=columns)
    fitted = multifidelity.load(model)
    data = read_queries(fitted, frames, labels or [], network)
    options: dict[str, Any] = {"features": features and read_array(features), "extrapolate": extrapolate}
    unit = fitted.unit or "the unit of the labels"
    if is_xyz(output):
        check_unit(fitted.property_name, fitted.unit)
        with about(frames, features):
            save = partial(write_extxyz, fitted.label(data, **options))
        unit = "eV" if is_energy(fitted.unit) else unit
    else:
        with about(frames, features):
            table = data.ids, *fitted.predict(data, return_std=True, **options)
        save = partial(write_table, columns=dict(zip(_COLUMNS, table, strict=True)))
    if is_first_host():
        save_somewhere(save, output)
        print(f"Wrote {len(data)} predictions at {fitted.target}, in {unit}, to {output}")
