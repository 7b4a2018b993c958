"""`mfjax fit`."""

from pathlib import Path
from typing import Annotated

import typer

from mfjax.cli.options import Output, Seed, Table, check_output
from mfjax.errors import about


def fit(
    data: Annotated[Path, typer.Argument(help="An xyz or extxyz file in Å, or a stored dataset.")],
    output: Output,
    labels: Table = None,
    levels: Annotated[
        str | None,
        typer.Option(
            help="CHEAP,...,TARGET: keys, columns or stored levels.  [default: all that are stored]"
        ),
    ] = None,
    property_name: Annotated[
        str | None, typer.Option("--property", help="What the labels are.  [default: energy]")
    ] = None,
    unit: Annotated[
        str | None, typer.Option(help="The unit of labels in a text file. Stored labels are converted to it.")
    ] = None,
    method: Annotated[str, typer.Option(help="krr, delta, mfml, o-mfml, mf-delta or o-mf-delta.")] = "mfml",
    descriptor: Annotated[
        str | None,
        typer.Option(
            help="bag-of-bonds, coulomb (as in the paper) or sorted-coulomb.  [default: bag-of-bonds]"
        ),
    ] = None,
    kernel: Annotated[
        str | None, typer.Option(help="matern, gaussian or laplacian.  [default: chosen from the data]")
    ] = None,
    length_scale: Annotated[float | None, typer.Option(help="[default: chosen from the data]")] = None,
    ridge: Annotated[float | None, typer.Option(help="[default: chosen from the data]")] = None,
    validation: Annotated[
        Path | None,
        typer.Option(
            help="Labelled frames that weigh the sub-models of the o- methods.  [default: leave-one-out]"
        ),
    ] = None,
    validation_labels: Annotated[Path | None, typer.Option(help="As --labels, for those frames.")] = None,
    seed: Seed = 0,
) -> None:
    """Fit a kernel model of the last level, helped by the cheaper ones."""
    import mfjax
    from mfjax import multifidelity

    check_output(output, "kernel model", data, labels, validation, validation_labels)
    training = mfjax.read(data, levels=levels, labels=labels, property=property_name, unit=unit)
    with about(data):
        name = training.property_name(property_name)
    held_out = None
    if validation is not None:
        known = training.labels[name]
        needed = [*known.levels[:-1][: "delta" in method.lower()], known.levels[-1]]
        held_out = mfjax.read(
            validation, levels=needed, labels=validation_labels, property=name, unit=known.unit
        )
    with about(data, labels, validation):
        model = multifidelity.fit(
            training,
            method,
            property=name,
            descriptor=descriptor,
            kernel=kernel,
            length_scale=length_scale,
            ridge=ridge,
            validation=held_out,
            seed=seed,
        )
    model.save(output)
    print(f"{model}\nWrote {output}")
