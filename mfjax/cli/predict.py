"""`mfjax predict`."""

from pathlib import Path
from typing import Annotated

import typer

from mfjax.cli.options import Frames, Output, Table, check_output
from mfjax.errors import MfjaxError, about


def predict(
    model: Annotated[Path, typer.Argument(help="A model from `mfjax fit`.")],
    frames: Frames,
    output: Output,
    labels: Table = None,
    extrapolate: Annotated[
        bool, typer.Option("--extrapolate", help="Predict even frames that are unlike the training frames.")
    ] = False,
) -> None:
    """Write a CSV table of each frame's id and prediction. Δ models read the frames' baseline labels."""
    import mfjax
    from mfjax import multifidelity
    from mfjax.data.table import write_table

    check_output(output, "table", model, frames, labels)
    fitted = multifidelity.load(model)
    if fitted.baseline is None:
        data = mfjax.read(frames)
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
                "from the frames or from --labels."
            ) from error
    with about(frames):
        predictions = fitted.predict(data, extrapolate=extrapolate)
    write_table(output, data.ids, prediction=predictions)
    unit = fitted.unit or "the unit of the labels"
    print(f"Wrote {len(data)} predictions at {fitted.target}, in {unit}, to {output}")
