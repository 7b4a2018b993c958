"""`mfjax hamiltonian train`, `evaluate` and `predict`."""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from mfjax.cli.options import (
    Allow,
    Auxbasis,
    Command,
    Distributed,
    Float32,
    FramesFile,
    GridLevel,
    Output,
    Seed,
)
from mfjax.errors import MfjaxError, about

app = typer.Typer(
    help="Learn Kohn-Sham Hamiltonians, with labels or without.", no_args_is_help=True, rich_markup_mode=None
)
NetworkArgument = Annotated[
    Path,
    typer.Argument(help="pbe/def2-svp or b3lyp/def2-svp, which ship with mfjax, or a file from `train`."),
]

# Starting Python, saving the network and shutting JAX down.
_MINUTES_OUTSIDE_TRAINING = 2 / 60


def train(
    output: Output,
    labelled: Annotated[
        Path | None, typer.Option(help="Fock matrices from `mfjax label --hamiltonian`.")
    ] = None,
    unlabelled: Annotated[Path | None, typer.Option(help="Frames to learn from by self-consistency.")] = None,
    level: Annotated[
        str | None,
        typer.Option(help="METHOD/BASIS.  [default: that of the labels or --start, or else pbe/def2-svp]"),
    ] = None,
    grid_level: GridLevel = None,
    auxbasis: Auxbasis = None,
    start: Annotated[
        Path | None, typer.Option(help="A network to carry on from: a file, pbe/def2-svp or b3lyp/def2-svp.")
    ] = None,
    adapter: Annotated[
        bool, typer.Option("--adapter", help="Freeze the network of --start, and train a branch beside it.")
    ] = False,
    direct: Annotated[
        bool, typer.Option("--direct", help="Learn the whole Fock matrix, with no Coulomb loop.")
    ] = False,
    minutes: Annotated[
        float | None, typer.Option(min=0, help="Bounds the whole command.  [default: 5, without --steps]")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=0, help="Alone, this gives a reproducible run.")] = None,
    self_consistency_weight: Annotated[
        float, typer.Option(min=0, help="λ in label + λ · self-consistency.")
    ] = 1.0,
    method: Annotated[
        str, typer.Option(help="replay, or paper: the gradient through the eigenproblem and the Fock build.")
    ] = "replay",
    truncation: Annotated[
        float | None,
        typer.Option(help="With --method paper, clip the gradient's factors 1/gap at this size."),
    ] = None,
    checkpoint: Annotated[
        Path | None,
        typer.Option(
            help="The same command carries on from it if it is killed.  [default: OUTPUT.checkpoint]"
        ),
    ] = None,
    batches: Annotated[
        int | None, typer.Option(min=1, help="Batches in a step.  [default: one for each device]")
    ] = None,
    seed: Seed = 0,
    float32: Float32 = False,
    distributed: Distributed = False,
    allow: Allow = None,
) -> None:
    """Train a network on labelled frames, unlabelled frames or both."""
    started = time.monotonic()
    import mfjax
    from mfjax import hamiltonian
    from mfjax.cli.terminal import progress_bar
    from mfjax.disk.overwriting import check_output
    from mfjax.hamiltonian.training.run import DEFAULT_MINUTES
    from mfjax.runtime.devices import is_first_host

    check_output(output, "network", labelled, unlabelled, start)
    sets = [None if path is None else mfjax.read(path) for path in (labelled, unlabelled)]
    initial = None if start is None else hamiltonian.load(start)
    if minutes is None and steps is None:
        minutes = DEFAULT_MINUTES
    if minutes is not None:
        overhead = (time.monotonic() - started) / 60 + _MINUTES_OUTSIDE_TRAINING
        if minutes <= overhead:
            raise MfjaxError(
                f"Starting up takes more than --minutes {minutes:g}. Give at least {round(overhead) + 1}."
            )
        minutes -= overhead
    checkpoint = checkpoint or output.with_name(f"{output.name}.checkpoint")
    with about(labelled, unlabelled, start), progress_bar() as update:
        network, history = hamiltonian.train(
            *sets,
            level=level,
            grid_level=grid_level,
            auxbasis=auxbasis,
            start=initial,
            adapter=adapter,
            loop=False if direct else None,
            minutes=minutes,
            steps=steps,
            self_consistency_weight=self_consistency_weight,
            method=method,
            truncation=truncation,
            checkpoint=checkpoint,
            batches=batches,
            seed=seed,
            progress=update,
        )
    if is_first_host():
        _keep(network.save, output, checkpoint)
        hamiltonian.remove_checkpoint(checkpoint)
        print(f"{history}\nWrote {output}")


def _keep(save: Callable[[Path], None], output: Path, checkpoint: Path) -> None:
    """Save the network. If that fails, its checkpoint stays, and the refusal says how to go on."""
    from mfjax.disk.files import save_somewhere
    from mfjax.hamiltonian.training.checkpoints import saved_step

    step = saved_step(checkpoint)
    save_somewhere(
        save,
        output,
        "Then train again, since this run has no checkpoint."
        if step is None
        else f"Then repeat the command, which goes on from step {step} in {checkpoint}.",
    )


def evaluate(
    network: NetworkArgument,
    data: Annotated[Path, typer.Argument(help="Fock matrices from `mfjax label --hamiltonian`.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
    scf_frames: Annotated[
        int, typer.Option(min=0, help="Frames for the SCF ratio, which costs two PySCF runs each.")
    ] = 10,
    float32: Float32 = False,
    allow: Allow = None,
) -> None:
    """Compare a network's Hamiltonians with computed ones."""
    import mfjax
    from mfjax import hamiltonian
    from mfjax.cli.terminal import print_table, progress_bar
    from mfjax.hamiltonian.inference.table import metrics_table

    trained, frames = hamiltonian.load(network), mfjax.read(data)
    with about(data), progress_bar() as update:
        result = hamiltonian.evaluate(trained, frames, scf_frames=scf_frames, progress=update)
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        print_table(metrics_table({"Network": result}))


def predict(
    network: NetworkArgument,
    frames: FramesFile,
    output: Output,
    refine: Annotated[
        int | None,
        typer.Option(
            min=0,
            help="Fock builds that check and improve each prediction; 0 gives the network's own output.  "
            "[default: one, and an SCF where that shows a large error]",
        ),
    ] = None,
    residuals: Annotated[
        bool, typer.Option("--residuals", help="Store each frame's self-consistency residual and energy too.")
    ] = False,
    grid_level: Annotated[
        int | None, typer.Option(help="PySCF's integration grid.  [default: a file's own, or else 3]")
    ] = None,
    auxbasis: Annotated[
        str | None,
        typer.Option(
            help="The density-fitting basis.  [default: a file's own, or else def2-universal-jkfit]"
        ),
    ] = None,
    float32: Float32 = False,
    distributed: Distributed = False,
    allow: Allow = None,
) -> None:
    """Predict energies, gaps and dipoles, as a CSV table or, with the Hamiltonians, as a stored dataset."""
    import mfjax
    from mfjax import hamiltonian
    from mfjax.cli.terminal import progress_bar
    from mfjax.data.tables.writing import write_table
    from mfjax.disk.files import save_somewhere
    from mfjax.disk.overwriting import check_output
    from mfjax.hamiltonian.inference.prediction import COLUMNS, check_only_predictions
    from mfjax.hamiltonian.inputs.levels import choose_level
    from mfjax.runtime.devices import is_first_host

    if as_table := output.suffix.lower() == ".csv":
        check_output(output, "table", network, frames, columns=COLUMNS)
    else:
        check_only_predictions(output)
        check_output(output, "dataset", network, frames)
    trained, data = hamiltonian.load(network), mfjax.read(frames)
    trained = trained.at_level(choose_level(None, trained.level, None, grid_level, auxbasis))

    def store(path: Path) -> None:
        check_only_predictions(path)  # again, since labels may have been put there meanwhile
        mfjax.write(data, path)

    with about(frames), progress_bar() as update:
        if as_table:
            table = hamiltonian.screen(trained, data, refine=refine, progress=update)
            save, summary = partial(write_table, columns=table), f"{len(data)} frames at {trained.level}"
        else:
            data = hamiltonian.predict(trained, data, refine=refine, residuals=residuals, progress=update)
            save, summary = store, str(data)
    if is_first_host():
        save_somewhere(save, output)
        print(f"{summary}\nWrote {output}")


for command in (train, evaluate, predict):
    app.command(cls=Command, short_help=command.__doc__)(command)
