"""Options that several commands share."""

import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from mfjax.errors import CHECKS, MfjaxError, allowing

_READ_IN_FOLDERS = (".xyz", ".extxyz", ".npz")


def _allow(context: Any, checks: list[str] | None) -> list[str] | None:
    context.with_resource(allowing(*(name for names in checks or [] for name in names.split(","))))
    return checks


def _float32(context: Any, wanted: bool) -> bool:
    if wanted:
        from mfjax.precision import float32

        context.with_resource(float32())
    return wanted


def _distributed(wanted: bool) -> bool:
    if wanted:
        from mfjax.devices import join_hosts

        join_hosts()
    return wanted


Float32 = Annotated[
    bool,
    typer.Option("--float32", callback=_float32, help="Compute in float32, for a TPU. It costs accuracy."),
]
Distributed = Annotated[
    bool,
    typer.Option(
        "--distributed", callback=_distributed, help="Work with the other hosts of a SLURM, MPI or TPU job."
    ),
]
Allow = Annotated[
    list[str] | None,
    typer.Option(callback=_allow, help=f"Override a check: {', '.join(CHECKS)}. Repeatable."),
]
Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
Frames = Annotated[
    Path,
    typer.Argument(help="Frames in Å: xyz, extxyz, npz, db, traj, a folder, an archive or a stored dataset."),
]
Table = Annotated[
    Path | None,
    typer.Option("--labels", help="A CSV or xlsx table of labels, joined by its id column or row by row."),
]
Levels = Annotated[
    str | None,
    typer.Option(help="CHEAP,...,TARGET: keys, columns or stored levels.  [default: all that are stored]"),
]
Property = Annotated[str | None, typer.Option("--property", help="What the labels are.  [default: energy]")]
Unit = Annotated[
    str | None, typer.Option(help="The unit of labels in a text file. Stored labels are converted to it.")
]
Costs = Annotated[
    str | None, typer.Option(help="Seconds per job at each level, with commas.  [default: those recorded]")
]
Descriptor = Annotated[
    str | None,
    typer.Option(
        help="local, inverse-distances, slatm, bag-of-bonds, coulomb or sorted-coulomb.  "
        "[default: inverse-distances for one molecule, and else local]"
    ),
]
Features = Annotated[
    Path | None, typer.Option(help="An .npy array with a row of your own features for each frame.")
]
Kernel = Annotated[
    str | None, typer.Option(help="gaussian, matern or laplacian.  [default: chosen from the data]")
]
Tuned = Annotated[float | None, typer.Option(help="[default: chosen from the data]")]
Validation = Annotated[
    Path | None,
    typer.Option(
        help="Labelled frames that weigh the sub-models of the o- methods.  [default: leave-one-out]"
    ),
]
ValidationTable = Annotated[Path | None, typer.Option(help="As --labels, for the validation frames.")]
Preset = Annotated[str | None, typer.Option(help="'paper' for the recipe of Vinod and Zaspel.")]
Network = Annotated[Path | None, typer.Option(help="The Hamiltonian network behind the level 'network'.")]
Seed = Annotated[int, typer.Option(min=0, help="Decides every random choice.")]
GridLevel = Annotated[int | None, typer.Option(help="PySCF's integration grid, 0 to 9.  [default: 3]")]
Auxbasis = Annotated[
    str | None,
    typer.Option(
        help="The density-fitting basis, or 'none' for exact integrals.  [default: def2-universal-jkfit]"
    ),
]


def numbers(text: str, option: str, separator: str = ",") -> list[float]:
    try:
        return [float(part) for part in text.split(separator)]
    except ValueError as error:
        raise MfjaxError(f"{option} has {text!r} where numbers separated by {separator!r} belong.") from error


def check_output(output: Path, kind: str, *inputs: Path | None) -> None:
    """Refuse before the work, not after it, an output that cannot be written or would replace an input."""
    from mfjax.data.files import check_replaceable

    if output.is_dir():
        raise MfjaxError(f"{output} is a folder. Name a file to write.")
    holders = [output, *output.resolve().parents] if output.suffix.lower() in _READ_IN_FOLDERS else [output]
    if output.exists() and any(
        path and path.exists() and held.samefile(path) for path in inputs for held in holders
    ):
        raise MfjaxError(f"{output} is also an input. Choose another output.")
    check_replaceable(output, kind)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise MfjaxError(f"{output} cannot be written ({error.strerror}). Choose another folder.") from error
