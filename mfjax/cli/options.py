"""Options that several commands share."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from mfjax.errors import MfjaxError

Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
Frames = Annotated[Path, typer.Argument(help="An xyz or extxyz file in Å, or a stored dataset.")]
Table = Annotated[
    Path | None,
    typer.Option("--labels", help="A CSV table of labels, joined by its id column or row by row."),
]
Seed = Annotated[int, typer.Option(min=0, help="Decides every random choice.")]
GridLevel = Annotated[int | None, typer.Option(help="PySCF's integration grid, 0 to 9.  [default: 3]")]
Auxbasis = Annotated[
    str | None,
    typer.Option(
        help="The density-fitting basis, or 'none' for exact integrals.  [default: def2-universal-jkfit]"
    ),
]


def check_output(output: Path, kind: str, *inputs: Path | None) -> None:
    """Refuse before the work, not after it, an output that cannot be written or would replace an input."""
    from mfjax.data.files import check_replaceable

    if output.is_dir():
        raise MfjaxError(f"{output} is a folder. Name a file to write.")
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise MfjaxError(f"{output} is also an input. Choose another output.")
    check_replaceable(output, kind)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise MfjaxError(f"{output} cannot be written ({error.strerror}). Choose another folder.") from error
