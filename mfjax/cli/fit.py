"""`mfjax fit`."""

from typing import Annotated

import typer

from mfjax.cli import options
from mfjax.errors import about


def fit(
    data: options.FramesFile,
    output: options.Output,
    labels: options.LabelTables = None,
    levels: options.Levels = None,
    property_name: options.PropertyName = None,
    unit: options.Unit = None,
    forces: options.Forces = False,
    gradients: options.Gradients = False,
    force_unit: options.ForceUnit = None,
    method: Annotated[
        str | None,
        typer.Option(
            help="cokriging, krr, delta, mfml, o-mfml, mf-delta or o-mf-delta.  [default: cokriging]"
        ),
    ] = None,
    descriptor: options.DescriptorName = None,
    features: options.FeaturesFile = None,
    kernel: options.KernelName = None,
    length_scale: options.Tuned = None,
    ridge: options.Tuned = None,
    inducing: Annotated[
        int | None,
        typer.Option(min=2, help="Learn levels with more labels than this on so many inducing points."),
    ] = None,
    validation: options.ValidationFile = None,
    validation_labels: options.ValidationTables = None,
    preset: options.Preset = None,
    seed: options.Seed = 0,
    float32: options.Float32 = False,
    allow: options.Allow = None,
) -> None:
    """Fit a kernel model of the last level, helped by the cheaper ones."""
    from mfjax import multifidelity
    from mfjax.data.readers.companions import read_array, read_like
    from mfjax.data.readers.forces import Stated
    from mfjax.data.readers.reading import read_with_notes
    from mfjax.disk.files import save_somewhere
    from mfjax.disk.overwriting import check_output

    inputs = data, *(labels or []), features, validation, *(validation_labels or [])
    check_output(output, "kernel model", *inputs)
    stated = Stated(gradients, force_unit)
    training, notes = read_with_notes(data, levels, labels, property_name, unit, forces, stated)
    for note in notes:
        print(f"{data}: {note}")
    held_out = read_like(validation, training, validation_labels)
    own = features and read_array(features)
    with about(data, *labels or [], features, validation):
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
    save_somewhere(model.save, output)
    print(f"{model}\nWrote {output}")
