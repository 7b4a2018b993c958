"""`mfjax doctor`."""

from mfjax.cli.options import Distributed, Float32


def doctor(float32: Float32 = False, distributed: Distributed = False) -> None:
    """Show the versions, devices, precision and memory that mfjax has to work with."""
    from mfjax.cli.terminal import print_table
    from mfjax.report.table import Table
    from mfjax.workflows.diagnosis import diagnose

    for title, rows in diagnose().items():
        print_table(Table(title, ["", ""], list(rows.items())))
