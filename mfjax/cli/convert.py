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
            help="A QH9 database or one of MD17 Hamiltonians; for a .csv output, a stored dataset."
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
    """Store a public database of Fock matrices as a dataset, or write a dataset's labels as a CSV table."""
    from mfjax.data import read, write
    from mfjax.data.dataset import TABLE_COLUMNS
    from mfjax.data.readers.reading import read_database
    from mfjax.data.tables.writing import write_table
    from mfjax.disk.overwriting import check_output

    is_table = output.suffix.lower() == ".csv"
    check_output(
        output, "table" if is_table else "dataset", source, columns=TABLE_COLUMNS if is_table else ()
    )
    if output.exists() and output.stat().st_size:
        raise MfjaxError(f"{output} exists, and may hold labels. Remove it, or choose another output.")
    if is_table:
        if part or split or auxbasis or method:
            raise MfjaxError("A table holds every label. Leave out --part, --split, --auxbasis and --method.")
        data = read(source)
        if not data.labels:
            raise MfjaxError(f"{source} is no stored dataset with scalar labels, so it makes no table.")
        write_table(output, data.table())
    else:
        data = read_database(source, part=part, split=split, auxbasis=auxbasis, method=method)
        write(data, output)
    print(f"{data}\nWrote {output}")
