"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
Frames = Annotated[Path, typer.Argument(help="An xyz or extxyz file in Å, or a stored dataset.")]
Table = Annotated[
    Path | None,
    typer.Option("--labels", help="A CSV table of labels, joined by its id column or row by row."),
]
GridLevel = Annotated[int | None, typer.Option(help="PySCF's integration grid, 0 to 9.  [default: 3]")]
Auxbasis = Annotated[
    str | None,
    typer.Option(
        help="The density-fitting basis, or 'none' for exact integrals.  [default: def2-universal-jkfit]"
    ),
]
