"""`mfjax plan`."""

from pathlib import Path
from typing import Annotated

import typer

from mfjax.cli import options
from mfjax.errors import about


def plan(
    data: Annotated[
        Path, typer.Argument(help="All the frames, with a pilot of them labelled at every level.")
    ],
    budget: Annotated[
        str | None, typer.Option(help="More CPU time to spend: seconds, or as 90min, 12h or 3d.")
    ] = None,
    error: Annotated[float | None, typer.Option(help="Or the MAE to reach, in the labels' unit.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A CSV table of the jobs, for `mfjax label --plan`.")
    ] = None,
    labels: options.LabelTables = None,
    levels: options.Levels = None,
    property_name: options.PropertyName = None,
    unit: options.Unit = None,
    forces: options.Forces = False,
    gradients: options.Gradients = False,
    force_unit: options.ForceUnit = None,
    costs: options.Costs = None,
    descriptor: options.DescriptorName = None,
    seed: options.Seed = 0,
    allow: options.Allow = None,
) -> None:
    """Choose the frames to label next at each level, for the least error or the least cost."""
    import mfjax
    from mfjax import multifidelity
    from mfjax.data.tables.jobs import JOB_COLUMNS
    from mfjax.data.units import parse_seconds
    from mfjax.disk.overwriting import check_output

    if output is not None:
        check_output(output, "plan", data, *labels or [], columns=JOB_COLUMNS)
    seconds = None if budget is None else parse_seconds(budget)
    prices = None if costs is None else options.numbers(costs, "--costs")
    pilot = mfjax.read(
        data,
        levels=levels,
        labels=labels,
        property=property_name,
        unit=unit,
        forces=forces,
        gradients=gradients,
        force_unit=force_unit,
    )
    with about(data, *labels or []):
        chosen = multifidelity.plan(
            pilot,
            budget=seconds,
            error=error,
            property=property_name,
            costs=prices,
            descriptor=descriptor,
            seed=seed,
        )
    print(chosen)
    if output is not None:
        chosen.save(output)
    print(f"Wrote {output}" if output else "Add -o PLAN.csv to list the jobs.")
