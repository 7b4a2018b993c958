"""The `mfjax` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import os
import sys
import warnings
from typing import Annotated

import typer

import mfjax
from mfjax.cli import hamiltonian
from mfjax.cli.convert import convert
from mfjax.cli.curves import curves
from mfjax.cli.demo import demo
from mfjax.cli.doctor import doctor
from mfjax.cli.fit import fit
from mfjax.cli.inspect import inspect
from mfjax.cli.label import label
from mfjax.cli.learn import learn
from mfjax.cli.options import Command
from mfjax.cli.plan import plan
from mfjax.cli.predict import predict
from mfjax.errors import MfjaxError
from mfjax.runtime.compilations import caching

__all__ = ["app", "main"]

app = typer.Typer(
    help="Learn expensive quantum chemistry from cheap labels, or from none.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo, learn, label, convert, inspect, fit, predict, curves, plan, doctor):
    app.command(cls=Command, short_help=command.__doc__)(command)  # which is then wrapped, not cut
app.add_typer(hamiltonian.app, name="hamiltonian")


def _show_version(wanted: bool) -> bool:
    if wanted:
        print("mfjax", mfjax.__version__)
        raise typer.Exit
    return wanted


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line in float64, keeping what it compiles. A refusal is one message and status 1."""
    os.environ["JAX_ENABLE_X64"] = "1"
    # Idle OpenBLAS threads would spin on the cores that JAX and OpenMP need next.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        with caching():
            app()
    except (MfjaxError, OSError) as error:
        sys.exit(f"error: {error}")
