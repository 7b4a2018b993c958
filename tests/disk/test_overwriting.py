"""An output replaces only an earlier one of its kind."""

import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import h5py
import numpy as np
import pytest

import mfjax
from mfjax import MfjaxError
from mfjax.cli.fit import fit
from mfjax.data.published import sqlite as databases
from mfjax.data.tables.jobs import write_jobs
from mfjax.disk.files import create_file, replacing, save_somewhere
from mfjax.disk.overwriting import check_output

FRAMES = mfjax.Dataset.from_frames([2], np.zeros((2, 1, 3)))


def write_model(path):
    with create_file(path, "kernel model", 1):
        pass


WRITERS = {
    "dataset": lambda path: mfjax.write(FRAMES, path),
    "kernel model": write_model,
    "plan": lambda path: write_jobs(path, {"hf/sto-3g": ["a"]}),
}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextmanager
def held_open(path):
    """Another process has the file open for writing."""
    program = "import sys, h5py; file = h5py.File(sys.argv[1], 'a'); print(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [sys.executable, "-c", program, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        yield


@pytest.mark.parametrize("kind", WRITERS)
def test_only_an_empty_file_or_an_output_of_the_same_kind_is_replaced(kind, tmp_path):
    texts = {"labels": "-76.01\n-76.02\n", "line": "-76.01", "table": "id,energy\na,-76\n", "blank": "\n"}
    for name, text in texts.items():
        (tmp_path / f"{name}.dat").write_text(text)
    for other in WRITERS.keys() - {kind}:
        WRITERS[other](tmp_path / f"{other}.dat")
    h5py.File(tmp_path / "foreign.dat", "w").close()
    with closing(sqlite3.connect(tmp_path / "database.dat")) as connection:
        connection.execute("CREATE TABLE data (x)")
    mfjax.write(FRAMES, tmp_path / "cut.dat")
    os.truncate(tmp_path / "cut.dat", 1000)
    (tmp_path / "link.dat").symlink_to("labels.dat")
    WRITERS[kind](tmp_path / "protected.dat")
    (tmp_path / "protected.dat").chmod(0o444)
    before = contents(tmp_path)
    for name in before:
        with pytest.raises(MfjaxError, match=f"{name} .*[Cc]hoose another output"):
            WRITERS[kind](tmp_path / name)
        with pytest.raises(MfjaxError, match=f"{name} .*[Cc]hoose another output"):
            check_output(tmp_path / name, kind, columns=("id", "level") if kind == "plan" else ())
    assert contents(tmp_path) == before
    (tmp_path / "empty.dat").touch()
    for _ in range(2):
        WRITERS[kind](tmp_path / "empty.dat")
    assert (tmp_path / "empty.dat").stat().st_size > 0


@pytest.mark.parametrize("kind", WRITERS)
def test_what_is_no_ordinary_file_is_refused(kind, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "folder").mkdir()
    (tmp_path / "loop").symlink_to("loop")
    for name, cause in {"pipe": "is a pipe", "folder": "is a folder", "loop": "symbolic links"}.items():
        with pytest.raises(MfjaxError, match=cause):
            WRITERS[kind](tmp_path / name)
        with pytest.raises(MfjaxError, match=cause):
            check_output(tmp_path / name, kind)
    assert (tmp_path / "pipe").is_fifo() and len(list(tmp_path.iterdir())) == 3


def test_a_locked_file_is_neither_replaced_nor_called_damaged(tmp_path):
    path = tmp_path / "labels.h5"
    mfjax.write(FRAMES, path)
    with held_open(path):
        for attempt in (
            lambda: fit(tmp_path / "frames.xyz", output=path),
            lambda: mfjax.write(FRAMES[:1], path),
            lambda: mfjax.read(path),
        ):
            with pytest.raises(MfjaxError, match="is open for writing in another program"):
                attempt()
    assert len(mfjax.read(path)) == 2


def test_a_locked_database_is_not_called_damaged(tmp_path):
    with closing(sqlite3.connect(tmp_path / "data.db")) as writer:
        writer.execute("CREATE TABLE data (x)")
        writer.execute("BEGIN EXCLUSIVE")
        with (
            pytest.raises(MfjaxError, match="open for writing"),
            databases.connect(tmp_path / "data.db") as reader,
        ):
            reader.execute("PRAGMA busy_timeout = 0")
            databases.table_names(reader)


def test_a_file_that_appears_during_the_write_is_kept(tmp_path):
    with pytest.raises(MfjaxError, match="another program"), create_file(tmp_path / "out", "dataset", 1):
        (tmp_path / "out").write_text("mine")
    assert contents(tmp_path) == {"out": b"mine"}


def test_links_and_permissions_are_kept(tmp_path):
    mfjax.write(FRAMES, tmp_path / "data.h5")
    (tmp_path / "data.h5").chmod(0o640)
    (tmp_path / "link.h5").symlink_to("data.h5")
    mfjax.write(FRAMES[:1], tmp_path / "link.h5")
    assert (tmp_path / "link.h5").is_symlink() and len(mfjax.read(tmp_path / "data.h5")) == 1
    assert (tmp_path / "data.h5").stat().st_mode & 0o777 == 0o640


def test_a_draft_is_removed_only_when_its_writer_has_gone(tmp_path, monkeypatch):
    for suffix in ("part", "lock"):  # a killed writer, whose process id is in use again
        (tmp_path / f".out.{os.getpid()}-0123abcd.{suffix}").touch()
    with monkeypatch.context() as patch:
        patch.setattr(os, "getpid", lambda: 2**22 + 1)  # an id of another host
        with replacing(tmp_path / "out") as first:
            first.write_text("first")
            with replacing(tmp_path / "out") as second:
                second.write_text("second")
    assert contents(tmp_path) == {"out": b"first"}


def test_work_that_cannot_be_saved_in_its_place_is_saved_elsewhere(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "gone").touch()
    with pytest.raises(MfjaxError, match="could not be written") as refusal:
        save_somewhere(WRITERS["dataset"], tmp_path / "gone" / "data.h5")
    assert len(mfjax.read(Path(str(refusal.value).split("The result is in ")[1].split(" instead")[0]))) == 2
