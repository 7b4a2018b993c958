"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from mfjax.errors import CHECKS, MfjaxError, allowing


class Command(TyperCommand):
    """A command that refuses a second value for an option that takes one, and does not drop the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given: list[Any] = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            if given.count(option) > 1 and not (option.multiple or option.is_flag):
                raise MfjaxError(f"{option.opts[0]} takes one value, and is repeated. Give it once.")
        return super().parse_args(ctx, args)


def listed(texts: list[str] | None) -> list[str] | None:
    """The items of an option that may both have commas and be repeated."""
    if not texts:
        return None
    from mfjax.names import split_names

    return split_names(",".join(texts))


def _allow(context: Any, checks: list[str] | None) -> list[str] | None:
    context.with_resource(allowing(*listed(checks) or []))
    return checks


def _float32(context: Any, wanted: bool) -> bool:
    if wanted:
        from mfjax.runtime.precision import float32

        context.with_resource(float32())
    return wanted


def _distributed(wanted: bool) -> bool:
    if wanted:
        from mfjax.runtime.devices import join_hosts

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
FramesFile = Annotated[
    Path,
    typer.Argument(help="Frames in Å: xyz, extxyz, npz, db, traj, a folder, an archive or a stored dataset."),
]
LabelTables = Annotated[
    list[Path] | None,
    typer.Option(
        "--labels", help="A CSV or xlsx table of labels, joined by its id column or row by row. Repeatable."
    ),
]
Levels = Annotated[
    list[str] | None,
    typer.Option(
        callback=listed,
        help="CHEAP,...,TARGET: keys, columns or stored levels.  [default: all that are stored]",
    ),
]
PropertyName = Annotated[
    str | None, typer.Option("--property", help="What the labels are.  [default: energy]")
]
Unit = Annotated[
    str | None, typer.Option(help="The unit of labels in a text file. Stored labels are converted to it.")
]
Forces = Annotated[
    bool, typer.Option("--forces", help="Learn from the frames' forces too: the columns LEVEL_forces.")
]
Gradients = Annotated[
    bool, typer.Option("--gradients", help="The forces' columns hold gradients. Implies --forces.")
]
ForceUnit = Annotated[
    str | None,
    typer.Option(
        help="The forces' unit, such as hartree/bohr or eV/Ang. Implies --forces.  "
        "[default: what the file states, or else the labels' unit per Å]"
    ),
]
Costs = Annotated[
    list[str] | None,
    typer.Option(
        callback=listed, help="Seconds per job at each level, with commas.  [default: from those recorded]"
    ),
]
DescriptorName = Annotated[
    str | None,
    typer.Option(
        help="combined, local, inverse-distances, slatm, bag-of-bonds, coulomb or sorted-coulomb.  "
        "[default: combined]"
    ),
]
FeaturesFile = Annotated[
    Path | None, typer.Option(help="An .npy array with a row of your own features for each frame.")
]
KernelName = Annotated[
    str | None, typer.Option(help="gaussian, matern or laplacian.  [default: chosen from the data]")
]
Tuned = Annotated[float | None, typer.Option(help="[default: chosen from the data]")]
ValidationFile = Annotated[
    Path | None,
    typer.Option(
        help="Labelled frames that weigh the sub-models of the o- methods.  [default: leave-one-out]"
    ),
]
ValidationTables = Annotated[list[Path] | None, typer.Option(help="As --labels, for the validation frames.")]
Preset = Annotated[str | None, typer.Option(help="'paper' for the recipe of Vinod and Zaspel.")]
LevelNetwork = Annotated[
    Path | None,
    typer.Option(help="The network behind the level 'network': a file, pbe/def2-svp or b3lyp/def2-svp."),
]
Workers = Annotated[int | None, typer.Option(min=1, help="Processes to use.  [default: one per core]")]
Scheduler = Annotated[
    str | None, typer.Option(help="Or the address of a Dask scheduler, as in tcp://HOST:8786.")
]
Timeout = Annotated[
    str, typer.Option(help="Give up a job after this long, as in 90min or 12h. 0 sets no limit.")
]
Seed = Annotated[int, typer.Option(min=0, help="Decides every random choice.")]
GridLevel = Annotated[int | None, typer.Option(help="PySCF's integration grid, 0 to 9.  [default: 3]")]
Auxbasis = Annotated[
    str | None,
    typer.Option(
        help="The density-fitting basis, or 'none' for exact integrals.  [default: def2-universal-jkfit]"
    ),
]


def numbers(texts: list[str], option: str) -> list[float]:
    try:
        return [float(text) for text in texts]
    except ValueError as error:
        raise MfjaxError(f"{option} takes numbers, and has {' '.join(texts)!r}.") from error
