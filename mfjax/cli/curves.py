"""`mfjax curves`."""

from pathlib import Path
from typing import Annotated

import typer

from mfjax.cli import options
from mfjax.errors import MfjaxError, about


def curves(
    data: Annotated[Path, typer.Argument(help="Labelled frames, or a folder of QeMFi's files.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    labels: options.LabelTables = None,
    levels: options.Levels = None,
    properties: Annotated[
        list[str] | None,
        typer.Option(
            "--property", callback=options.listed, help="What the labels are. Repeatable.  [default: all]"
        ),
    ] = None,
    unit: options.Unit = None,
    forces: options.Forces = False,
    gradients: options.Gradients = False,
    force_unit: options.ForceUnit = None,
    test: Annotated[
        Path | None, typer.Option(help="Frames to test on.  [default: a quarter of DATA]")
    ] = None,
    test_labels: Annotated[list[Path] | None, typer.Option(help="As --labels, for those frames.")] = None,
    validation: options.ValidationFile = None,
    validation_labels: options.ValidationTables = None,
    methods: Annotated[
        list[str] | None,
        typer.Option(
            callback=options.listed,
            help="Those of `fit`, hml and predicted-delta, with commas.  [default: all]",
        ),
    ] = None,
    sizes: Annotated[
        list[str] | None,
        typer.Option(
            callback=options.listed,
            help="Target counts, as 8,16,32, or counts by level, as 256:64:8,512:64:8.  [default: doubling]",
        ),
    ] = None,
    growth: Annotated[
        list[str] | None,
        typer.Option(
            callback=options.listed,
            help="The ratio of labels between levels. Several, as 2,3,4, give the Γ-curve.  [default: 2]",
        ),
    ] = None,
    draws: Annotated[int | None, typer.Option(min=1, help="Random nested draws.  [default: 5]")] = None,
    costs: options.Costs = None,
    predictions: Annotated[
        int | None, typer.Option(min=0, help="How many predictions you will make.  [default: 80,000]")
    ] = None,
    error: Annotated[
        float | None, typer.Option(help="The MAE that you need.  [default: one that half the curves reach]")
    ] = None,
    descriptor: options.DescriptorName = None,
    kernel: options.KernelName = None,
    length_scale: options.Tuned = None,
    ridge: options.Tuned = None,
    preset: options.Preset = None,
    timings: Annotated[bool, typer.Option("--timings", help="Time each model's own fit too.")] = False,
    seed: options.Seed = 0,
    allow: options.Allow = None,
) -> None:
    """Compare the methods' errors and costs, and recommend the cheapest for your accuracy."""
    from mfjax import multifidelity
    from mfjax.cli.terminal import print_table, progress_bar
    from mfjax.data.readers.companions import read_like, read_properties
    from mfjax.data.readers.forces import Stated
    from mfjax.disk.files import save_somewhere
    from mfjax.multifidelity.studies.page import REPORT, check_study_folder, error_table
    from mfjax.multifidelity.studies.study import DEFAULT_PREDICTIONS

    tables = [*(labels or []), *(test_labels or []), *(validation_labels or [])]
    check_study_folder(output, data, test, validation, *tables)
    if error is not None and not error > 0:
        raise MfjaxError(f"The error is {error}. Give a positive number.")
    stated = Stated(gradients, force_unit)
    training = read_properties(
        data, properties or [], levels=levels, labels=labels, unit=unit, forces=forces, stated=stated
    )
    tests, held = (
        read_like(test, training, test_labels, stated),
        read_like(validation, training, validation_labels),
    )
    with about(data, *labels or [], test, validation), progress_bar() as update:
        study = multifidelity.curves(
            training,
            tests,
            held,
            properties=properties,
            methods=methods,
            sizes=None if sizes is None else [options.numbers(row.split(":"), "--sizes") for row in sizes],
            growth=options.numbers(growth or ["2"], "--growth"),
            draws=draws,
            costs=None if costs is None else options.numbers(costs, "--costs"),
            descriptor=descriptor,
            kernel=kernel,
            length_scale=length_scale,
            ridge=ridge,
            preset=preset,
            timings=timings,
            seed=seed,
            progress=update,
        )
    predictions = DEFAULT_PREDICTIONS if predictions is None else predictions
    save_somewhere(lambda folder: study.save(folder, predictions, error=error), output)
    print_table(error_table(study))
    print(*study.notes, *study.recommendation(predictions, error=error), f"Wrote {output / REPORT}", sep="\n")
