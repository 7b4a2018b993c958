"""`mfjax label`."""

from pathlib import Path
from typing import Annotated

import typer

from mfjax.cli.options import (
    Allow,
    Auxbasis,
    FramesFile,
    GridLevel,
    LevelNetwork,
    Output,
    Scheduler,
    Seed,
    Timeout,
    Workers,
)
from mfjax.errors import about


def label(
    frames: FramesFile,
    output: Output,
    level: Annotated[
        list[str] | None,
        typer.Option(
            help="METHOD/BASIS[:COUNT], as pbe/def2-svp:100; or gfn2-xtb, gfn1-xtb or network. Repeatable."
        ),
    ] = None,
    plan: Annotated[
        Path | None, typer.Option(help="Or the jobs that `mfjax plan` or `inspect` listed.")
    ] = None,
    network: LevelNetwork = None,
    properties: Annotated[
        list[str] | None,
        typer.Option(
            "--property", help="Besides the energy: forces, electronic_dipole, excitation_1, ... Repeatable."
        ),
    ] = None,
    hamiltonian: Annotated[bool, typer.Option("--hamiltonian", help="Keep the Fock matrices too.")] = False,
    tda: Annotated[bool, typer.Option("--tda/--tddft", help="How to compute excitation energies.")] = True,
    grid_level: GridLevel = None,
    auxbasis: Auxbasis = None,
    shuffle: Annotated[
        bool,
        typer.Option("--shuffle/--in-order", help="Whether a COUNT takes random frames or the first ones."),
    ] = True,
    seed: Seed = 0,
    max_cycles: Annotated[int, typer.Option(min=1, help="Give up a job after this many iterations.")] = 100,
    workers: Workers = None,
    scheduler: Scheduler = None,
    timeout: Timeout = "24h",
    allow: Allow = None,
) -> None:
    """Compute labels on nested subsets of the frames. Run it again to carry on."""
    import mfjax
    from mfjax.cli.terminal import progress_bar
    from mfjax.data.units import parse_seconds
    from mfjax.disk.overwriting import check_output

    # A stored dataset may be its own output, since labelling only adds to it.
    check_output(output, "dataset", plan, network)
    data = mfjax.read(frames)
    with about(frames), progress_bar() as update:
        data = mfjax.label(
            data,
            level,
            plan=plan,
            network=network,
            properties=",".join(properties or []),
            hamiltonian=hamiltonian,
            tda=tda,
            grid_level=grid_level,
            auxbasis=auxbasis,
            shuffle=shuffle,
            seed=seed,
            max_cycles=max_cycles,
            workers=workers,
            scheduler=scheduler,
            timeout=parse_seconds(timeout) or None,
            output=output,
            progress=update,
        )
    print(f"{data}\nWrote {output}")
