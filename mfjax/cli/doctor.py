"""`mfjax doctor`."""

from mfjax.cli.options import Distributed, Float32


def doctor(float32: Float32 = False, distributed: Distributed = False) -> None:
    """Show the versions, devices, precision and memory that mfjax has to work with."""
    import mfjax
    from mfjax.cli.terminal import print_table
    from mfjax.report.table import Table

    for title, rows in mfjax.doctor().items():
        print_table(Table(title, ["", ""], list(rows.items())))
