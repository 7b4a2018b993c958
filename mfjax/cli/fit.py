"""`mfjax fit`."""

from typing import Annotated

import typer

from mfjax.cli import options
from mfjax.errors import about


def fit(
    data: options.Frames,
    output: options.Output,
    labels: options.Table = None,
    levels: options.Levels = None,
    property_name: options.Property = None,
    unit: options.Unit = None,
    forces: Annotated[
        bool,
        typer.Option("--forces", help="Learn from the extxyz columns LEVEL_forces too, in the unit per Å."),
    ] = False,
    method: Annotated[
        str | None,
        typer.Option(
            help="cokriging, krr, delta, mfml, o-mfml, mf-delta or o-mf-delta.  [default: cokriging]"
        ),
    ] = None,
    descriptor: options.Descriptor = None,
    features: options.Features = None,
    kernel: options.Kernel = None,
    length_scale: options.Tuned = None,
    ridge: options.Tuned = None,
    inducing: Annotated[
        int | None,
        typer.Option(min=2, help="Learn levels with more labels than this on so many inducing points."),
    ] = None,
    validation: options.Validation = None,
    validation_labels: options.ValidationTable = None,
    preset: options.Preset = None,
    seed: options.Seed = 0,
    float32: options.Float32 = False,
    allow: options.Allow = None,
) -> None:
    """Fit a kernel model of the last level, helped by the cheaper ones."""
    import mfjax
    from mfjax import multifidelity
    from mfjax.data.companions import read_array, read_like
    from mfjax.data.outputs import check_output

    check_output(output, "kernel model", data, labels, features, validation, validation_labels)
    training = mfjax.read(
        data, levels=levels, labels=labels, property=property_name, unit=unit, forces=forces
    )
    held_out = read_like(validation, training, validation_labels)
    own = features and read_array(features)
    with about(data, labels, features, validation):
        model = multifidelity.fit(
            training,
            method,
            property=property_name,
            descriptor=descriptor,
            features=own,
            kernel=kernel,
            length_scale=length_scale,
            ridge=ridge,
            inducing=inducing,
            validation=held_out,
            preset=preset,
            seed=seed,
        )
    model.save(output)
    print(f"{model}\nWrote {output}")
