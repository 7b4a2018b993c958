"""`mfjax demo`."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")] = Path("demo"),
    minutes: Annotated[float, typer.Option(min=0, help="Time to spend training the network.")] = 1.25,
) -> None:
    """Train both halves on the bundled data, print the results and write a report."""
    from mfjax.cli.terminal import print_table, progress_bar
    from mfjax.disk.files import save_somewhere
    from mfjax.disk.overwriting import check_output
    from mfjax.hamiltonian.inference.table import metrics_table
    from mfjax.multifidelity.studies.page import error_table
    from mfjax.workflows.demo import compare_methods, train_water_without_labels
    from mfjax.workflows.demo_page import write_demo_report

    report = output / "report.html"
    check_output(report, "demo report")
    with progress_bar() as update:
        kernels = compare_methods(progress=update)
    print_table(error_table(kernels))
    with progress_bar() as update:
        water = train_water_without_labels(minutes, progress=update)
    print(f"Water, with no labels. {water.history}\n")
    print_table(metrics_table(water.metrics))
    save_somewhere(lambda path: write_demo_report(kernels, water, path), report)
    print(f"Wrote {report}")
