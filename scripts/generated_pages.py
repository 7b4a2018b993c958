"""The MkDocs hook that makes pages of the README, the notebooks, the commands and the public names."""

from collections.abc import Iterator
from importlib import import_module
from inspect import isclass, ismodule
from pathlib import Path
from typing import Any

import typer
from mkdocs.structure.files import File, Files
from nbconvert import MarkdownExporter

from mfjax.cli import app

ROOT = Path(__file__).parents[1]
PACKAGES = (
    "mfjax",
    "mfjax.data",
    "mfjax.multifidelity",
    "mfjax.multifidelity.estimator",
    "mfjax.dft",
    "mfjax.hamiltonian",
)


def command_sections(command: Any, name: str) -> Iterator[str]:
    text = command.get_help(typer.Context(command, info_name=name, terminal_width=80))
    yield f"## {name}\n\n```text\n{text}\n```"
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from command_sections(subcommand, f"{name} {word}")


def api_sections() -> Iterator[str]:
    """Each name once, under the shortest path that exports it."""
    seen = []
    for package in map(import_module, PACKAGES):
        yield f"## {package.__name__}\n\n{package.__doc__}"
        for name in sorted(package.__all__, key=lambda name: isclass(getattr(package, name))):
            value = getattr(package, name)
            if not ismodule(value) and not any(value is other for other in seen):
                seen.append(value)
                yield f"::: {package.__name__}.{name}"


def pages() -> Iterator[tuple[str, str | bytes]]:
    readme = (ROOT / "README.md").read_text("utf-8")
    yield "index.md", readme.replace("](docs/", "](").replace(".ipynb)", ".md)")
    yield "cli.md", "\n\n".join(["# Command line", *command_sections(typer.main.get_command(app), "mfjax")])
    yield "api.md", "\n\n".join(["# Python API", *api_sections()])
    for path in ROOT.glob("notebooks/*.ipynb"):
        exporter = MarkdownExporter(preprocessors=["nbconvert.preprocessors.CoalesceStreamsPreprocessor"])
        text, resources = exporter.from_filename(str(path), {"unique_key": path.stem})
        yield f"notebooks/{path.stem}.md", text
        yield from ((f"notebooks/{name}", image) for name, image in resources["outputs"].items())


def on_files(files: Files, config: Any) -> Files:
    for name, content in pages():
        files.append(File.generated(config, name, content=content))
    return files
