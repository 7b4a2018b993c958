"""Progress bars and tables."""

import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from datetime import timedelta

import rich.table
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from mfjax.report.table import Table

_SECONDS_BETWEEN_LOG_LINES = 15.0


@contextmanager
def progress_bar() -> Generator[Callable[[float, str], None], None, None]:
    """Yield a function that takes the fraction done and a status. A log file gets a line now and then."""
    console = Console(stderr=True, markup=False, highlight=False)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    logged_at = -_SECONDS_BETWEEN_LOG_LINES
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("starting", total=1.0)

        def update(fraction: float, status: str) -> None:
            nonlocal logged_at
            progress.update(task, completed=fraction, description=status)
            if not console.is_terminal and time.monotonic() - logged_at >= _SECONDS_BETWEEN_LOG_LINES:
                seconds = progress.tasks[0].time_remaining
                left = "" if seconds is None else f"  {timedelta(seconds=seconds)} left"
                console.print(f"{fraction:4.0%}  {status}{left}", soft_wrap=True)
                logged_at = time.monotonic()

        yield update


def print_table(table: Table) -> None:
    """Print cells as they are: a user's brackets are not Rich's markup."""
    grid = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_header=any(table.header))
    for index, name in enumerate(table.header):
        grid.add_column(name, justify="right" if index and name else "left", overflow="fold")
    for row in table.rows:
        grid.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table.title, style="bold")
    console.print(grid)
