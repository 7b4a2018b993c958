"""`mfjax predict`."""

from pathlib import Path
from typing import Annotated

import typer

from mfjax.cli.options import (
    Allow,
    Distributed,
    Features,
    Float32,
    Frames,
    Network,
    Output,
    Table,
    check_output,
)
from mfjax.errors import MfjaxError, about


def predict(
    model: Annotated[Path, typer.Argument(help="A model from `mfjax fit`.")],
    frames: Frames,
    output: Output,
    labels: Table = None,
    features: Features = None,
    network: Network = None,
    extrapolate: Annotated[
        bool, typer.Option("--extrapolate", help="Predict even frames that are unlike the training frames.")
    ] = False,
    float32: Float32 = False,
    distributed: Distributed = False,
    allow: Allow = None,
) -> None:
    """Write a CSV table of each frame's id, prediction and std. Δ models need the frames' baseline."""
    import mfjax
    from mfjax import multifidelity
    from mfjax.data.companions import read_array
    from mfjax.data.results import write_table
    from mfjax.devices import is_first_host

    check_output(output, "table", model, frames, labels, features, network)
    fitted = multifidelity.load(model)
    if labels and network:
        raise MfjaxError("The baseline comes from --labels or from --network. Give one.")
    if fitted.baseline is None:
        data = mfjax.read(frames)
    elif network is not None:
        with about(frames):
            data = mfjax.label(mfjax.read(frames).without_labels(), fitted.baseline, network=network)
    else:
        try:
            data = mfjax.read(
                frames,
                levels=[fitted.baseline],
                labels=labels,
                property=fitted.property_name,
                unit=fitted.unit,
            )
        except MfjaxError as error:
            raise MfjaxError(
                f"{error} This {fitted.method} model needs each frame's {fitted.baseline} baseline value, "
                "from the frames, --labels or --network."
            ) from error
    own = features and read_array(features)
    with about(frames, features):
        predictions, std = fitted.predict(data, return_std=True, features=own, extrapolate=extrapolate)
    if not is_first_host():
        return
    write_table(output, {"id": data.ids, "prediction": predictions, "std": std})
    unit = fitted.unit or "the unit of the labels"
    print(f"Wrote {len(data)} predictions at {fitted.target}, in {unit}, to {output}")
