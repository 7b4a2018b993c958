"""`mfjax inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from mfjax.cli import options
from mfjax.errors import MfjaxError, about


def inspect(
    data: options.FramesFile,
    labels: options.LabelTables = None,
    levels: options.Levels = None,
    property_name: options.PropertyName = None,
    unit: options.Unit = None,
    forces: Annotated[
        bool,
        typer.Option("--forces", help="Insist on forces.  [default: check those that belong to the levels]"),
    ] = False,
    gradients: options.Gradients = False,
    force_unit: options.ForceUnit = None,
    figure: Annotated[
        Path | None, typer.Option(help="A .png, .pdf or .svg file of each level against the target.")
    ] = None,
    plan: Annotated[
        Path | None,
        typer.Option(help="A CSV table of the jobs that restore nesting, for `mfjax label --plan`."),
    ] = None,
    allow: options.Allow = None,
) -> None:
    """Show counts, nesting, costs and the correlation between levels, and run the checks of `fit`."""
    import mfjax
    from mfjax.cli.terminal import print_table
    from mfjax.data.geometry import check_geometry
    from mfjax.data.readers.forces import Stated
    from mfjax.data.readers.reading import read_with_notes
    from mfjax.data.tables.jobs import JOB_COLUMNS, write_jobs
    from mfjax.disk.overwriting import check_output
    from mfjax.report.axes import save_figure
    from mfjax.workflows.inspection_tables import level_table, missing_jobs

    if figure and figure.suffix not in (".png", ".pdf", ".svg"):
        raise MfjaxError(f"{figure} must end in .png, .pdf or .svg.")
    for output, kind, columns in ((figure, "figure", ()), (plan, "plan", JOB_COLUMNS)):
        if output:
            check_output(output, kind, data, *labels or [], columns=columns)
    stated = Stated(gradients, force_unit)
    frames, notes = read_with_notes(data, levels, labels, property_name, unit, forces or None, stated)
    print(frames, *notes, "", sep="\n")
    inspections = mfjax.inspect(frames)
    for found in inspections:
        print_table(level_table(found))
        print(*missing_jobs(found) or ["The levels are nested."], "", sep="\n")
    if (figure or plan) and not inspections:
        raise MfjaxError(f"{data} holds no labels to show. Name their keys or columns with --levels.")
    if figure:
        save_figure(frames.plot(), figure)
    if plan:
        write_jobs(plan, *(found.jobs for found in inspections))
    with about(data):
        check_geometry(frames)
    if faults := [f"{data}, {found.name}: {found.fault}" for found in inspections if found.fault]:
        raise MfjaxError("\n".join(faults))
