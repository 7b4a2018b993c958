"""`mfjax learn`."""

from pathlib import Path
from typing import Annotated

import typer

from mfjax.cli import options
from mfjax.errors import MfjaxError, about


def learn(
    frames: options.FramesFile,
    output: options.Output,
    level: Annotated[
        list[str], typer.Option(help="METHOD/BASIS or gfn2-xtb. Repeat it: cheapest first, the target last.")
    ],
    error: Annotated[
        float | None, typer.Option(help="The MAE to reach, in the labels' unit: hartree for computed ones.")
    ] = None,
    budget: Annotated[
        str | None, typer.Option(help="The CPU time to spend on labels: seconds, or as 90min, 12h or 3d.")
    ] = None,
    dynamics: Annotated[
        float | None,
        typer.Option(metavar="KELVIN", help="Find the frames by dynamics, from as little as one structure."),
    ] = None,
    property_name: Annotated[
        str, typer.Option("--property", help="energy, forces (with the energy), excitation_1, ...")
    ] = "energy",
    data: Annotated[
        Path | None,
        typer.Option(help="Keeps the labels. The same command goes on from it.  [default: OUTPUT.data.h5]"),
    ] = None,
    descriptor: options.DescriptorName = None,
    grid_level: options.GridLevel = None,
    auxbasis: options.Auxbasis = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    timeout: options.Timeout = "24h",
    seed: options.Seed = 0,
    allow: options.Allow = None,
) -> None:
    """From geometries to a model: label, fit and plan in rounds, until an error or a budget is reached."""
    import mfjax
    from mfjax.cli.terminal import progress_bar
    from mfjax.data.units import parse_seconds
    from mfjax.disk.files import save_somewhere
    from mfjax.disk.overwriting import check_output

    data = data or output.with_suffix(".data.h5")
    if data.resolve() == output.resolve():
        raise MfjaxError(f"{output} cannot hold both the model and the labels. Choose another --data.")
    check_output(output, "kernel model", frames, data)
    given = mfjax.read(frames)
    with about(frames), progress_bar() as update:
        learning = mfjax.learn(
            given,
            options.listed(level) or [],
            error=error,
            budget=None if budget is None else parse_seconds(budget),
            dynamics=dynamics,
            property=property_name,
            data=data,
            descriptor=descriptor,
            grid_level=grid_level,
            auxbasis=auxbasis,
            workers=workers,
            scheduler=scheduler,
            timeout=parse_seconds(timeout) or None,
            seed=seed,
            progress=update,
        )
    save_somewhere(learning.model.save, output)
    print(f"{learning}\nWrote {output}, and the labels to {data}")
