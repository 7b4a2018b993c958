"""`mfjax convert`."""

from pathlib import Path
from typing import Annotated

import typer

from mfjax.cli.options import Output
from mfjax.errors import MfjaxError


def convert(
    source: Annotated[
        Path,
        typer.Argument(
            help="A QH9 database, one of MD17 Hamiltonians, other programs' outputs, or a stored dataset."
        ),
    ],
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
    """Store a database or other programs' outputs as a dataset, or write its labels as CSV or extxyz."""
    from mfjax.data import read, write
    from mfjax.data.dataset import TABLE_COLUMNS
    from mfjax.data.readers.reading import read_database
    from mfjax.data.tables.writing import write_table
    from mfjax.disk.overwriting import check_output, is_xyz

    is_table = output.suffix.lower() == ".csv"
    kind = "table" if is_table else "xyz of labels" if is_xyz(output) else "dataset"
    check_output(output, kind, source, columns=TABLE_COLUMNS if is_table else ())
    if output.exists() and output.stat().st_size:
        raise MfjaxError(f"{output} exists, and may hold labels. Remove it, or choose another output.")
    if kind != "dataset":
        if part or split or auxbasis or method:
            raise MfjaxError(
                "That file holds every label. Leave out --part, --split, --auxbasis and --method."
            )
        data = read(source)
        if not data.labels:
            raise MfjaxError(f"{source} is no stored dataset with scalar labels, so there are none to write.")
    else:
        data = read_database(source, part=part, split=split, auxbasis=auxbasis, method=method)
    if is_table:
        write_table(output, data.table())
    else:
        write(data, output)
    print(f"{data}\nWrote {output}")
