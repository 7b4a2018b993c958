"""`mfjax convert`."""

from pathlib import Path
from typing import Annotated

import typer

from mfjax.cli.options import Output, check_output
from mfjax.errors import MfjaxError


def convert(
    database: Annotated[Path, typer.Argument(help="A QH9 database, or one of MD17 Hamiltonians.")],
    output: Output,
    part: Annotated[
        str | None, typer.Option(help="train, validation or test.  [default: the whole database]")
    ] = None,
    split: Annotated[str | None, typer.Option(help="QH9's split for --part: id, ood, geo or mol.")] = None,
    auxbasis: Annotated[
        str | None,
        typer.Option(help="The fitting basis to use with QH9's labels.  [default: exact integrals]"),
    ] = None,
    method: Annotated[str | None, typer.Option(help="The functional of a QH9 database of your own.")] = None,
) -> None:
    """Store a public database of Fock matrices, or a part of its official split, as a dataset."""
    from mfjax.data import write
    from mfjax.data.reading import read_database

    check_output(output, "dataset", database)
    if output.exists():
        raise MfjaxError(f"{output} exists, and may hold labels. Remove it, or choose another output.")
    data = read_database(database, part=part, split=split, auxbasis=auxbasis, method=method)
    write(data, output)
    print(f"{data}\nWrote {output}")
