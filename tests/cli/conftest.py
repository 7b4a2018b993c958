import sys

import pytest

from mfjax.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder. Gives what it printed, or raises SystemExit with the refusal."""
    monkeypatch.chdir(tmp_path)

    def run_command(line):
        monkeypatch.setattr(sys, "argv", ["mfjax", *line.split()])
        try:
            main()
        except SystemExit as stop:
            if stop.code:
                raise
        return capsys.readouterr().out

    return run_command
