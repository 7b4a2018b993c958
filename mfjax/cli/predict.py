"""`mfjax predict`."""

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
    """Write a CSV table of each frame's id, prediction and std. Δ models need the frames' baseline."""
    from mfjax import multifidelity
    from mfjax.data.readers.companions import read_array
    from mfjax.data.tables.writing import write_table
    from mfjax.disk.files import save_somewhere
    from mfjax.disk.overwriting import check_output
    from mfjax.runtime.devices import is_first_host
    from mfjax.workflows.queries import read_queries

    check_output(output, "table", model, frames, *labels or [], features, network, columns=_COLUMNS)
    fitted = multifidelity.load(model)
    data = read_queries(fitted, frames, labels or [], network)
    own = features and read_array(features)
    with about(frames, features):
        predictions, std = fitted.predict(data, return_std=True, features=own, extrapolate=extrapolate)
    if not is_first_host():
        return
    table: dict[str, Any] = dict(zip(_COLUMNS, (data.ids, predictions, std), strict=True))
    save_somewhere(lambda path: write_table(path, table), output)
    unit = fitted.unit or "the unit of the labels"
    print(f"Wrote {len(data)} predictions at {fitted.target}, in {unit}, to {output}")
