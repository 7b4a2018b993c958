"""Kills, hangs, a second writer and a full disk."""

import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest

import mfjax
from mfjax import Dataset, MfjaxError
from mfjax.labelling import journal, pool
from mfjax.labelling.calculation.job import Job, Outcome

FRAMES = Dataset.from_frames([1, 1], [[[0, 0, 0], [0, 0, r]] for r in (0.6, 0.7, 0.8, 0.9, 1.0)])
OPTIONS = {"hamiltonian": True, "properties": "electronic_dipole", "workers": 1}
JOB = Job(FRAMES[:1], 0, mfjax.Level.parse("hf/sto-3g"), (), False, False, True, 1, None, None)


def test_the_files_at_any_moment_hold_every_finished_job(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_WRITING_SHARE", 1e-9)
    output = tmp_path / "run/data.h5"

    def copy_files(fraction, status):
        shutil.copytree(output.parent, tmp_path / str(round(5 * fraction)))
        for write in (
            lambda: mfjax.label(FRAMES, "hf/sto-3g", output=output),
            lambda: mfjax.write(FRAMES, output),
        ):
            with pytest.raises(MfjaxError, match="Another run is writing"):
                write()

    whole = mfjax.label(FRAMES, "hf/sto-3g", output=output, progress=copy_files, **OPTIONS)
    assert [path.name for path in output.parent.iterdir()] == ["data.h5"]
    others = replace(whole, positions=2 * whole.positions)
    gaps = others.labels["energy"].where(np.zeros((5, 1), bool))
    mfjax.write(others.without_labels().with_labels("energy", gaps), tmp_path / "2/data.h5")
    with pytest.warns(UserWarning, match="lacks the last jobs"):
        stored = mfjax.read(tmp_path / "2/data.h5")
    assert not journal.Journal(tmp_path / "2/data.h5", True).resume(stored).labels["energy"].mask.any()
    for done in (0, 3, 5):
        with (tmp_path / f"{done}/data.h5.journal").open("a") as stream:
            stream.write('{"row": 1, "lev')
        (tmp_path / f"{done}/.data.h5.4194305-0123abcd.part").touch()
        statuses, resumed = [], tmp_path / f"{done}/data.h5"
        mfjax.label(
            FRAMES,
            "hf/sto-3g",
            output=resumed,
            progress=lambda _, s, seen=statuses: seen.append(s),
            **OPTIONS,
        )
        assert statuses[0] == f"0 of {5 - done} jobs"
        assert [path.name for path in resumed.parent.iterdir()] == ["data.h5"]
        stored = mfjax.read(resumed)
        for name, labels in whole.labels.items():
            np.testing.assert_allclose(stored.labels[name].values, labels.values, atol=1e-9)
        np.testing.assert_allclose(
            stored.hamiltonians["hf/sto-3g"].values, whole.hamiltonians["hf/sto-3g"].values, atol=1e-9
        )


@pytest.mark.slow
def test_a_job_that_hangs_or_kills_its_process_fails_alone(tmp_path, monkeypatch):
    def run(job):
        if job.row < 2:
            (psutil.Process().kill, psutil.Process().suspend)[job.row]()
        return Outcome(job.row, job.level, {"energy": -1.0}, {"energy": 1.0})

    monkeypatch.setattr(pool, "run_job", run)
    with pytest.warns(UserWarning, match="2 of 5 jobs failed"):
        data = mfjax.label(
            FRAMES, "hf/sto-3g", shuffle=False, workers=2, timeout=3, output=tmp_path / "data.h5"
        )
    assert data.labels["energy"].mask[:, 0].tolist() == [False, False, True, True, True]
    record = (tmp_path / "data.h5.failures.csv").read_text()
    assert '0,hf/sto-3g,"its process died' in record and "1,hf/sto-3g,it took over 3 s" in record


FULL_DISK = """
import resource, signal, sys, numpy as np, mfjax
data = mfjax.Dataset.from_frames([2], np.ones((9999, 1, 3)))
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
try:
    mfjax.write(data, sys.argv[1])
except mfjax.MfjaxError as error:
    print(error)
"""


@pytest.mark.slow
def test_a_full_disk_leaves_the_old_file(tmp_path):
    mfjax.write(FRAMES, tmp_path / "data.h5")
    done = subprocess.run(
        [sys.executable, "-c", FULL_DISK, tmp_path / "data.h5"], capture_output=True, text=True
    )
    assert "could not be written" in done.stdout and (done.returncode, done.stderr) == (0, "")
    assert len(mfjax.read(tmp_path / "data.h5")) == 5 and len(list(tmp_path.iterdir())) == 1


@pytest.mark.slow
def test_a_worker_that_has_grown_keeps_its_process_and_so_its_compilations(monkeypatch):
    def grow(job):
        sys.modules["os"].held = np.ones(50_000_000)
        time.sleep(1.1)  # loky's own pool looks once a second
        return Outcome(os.getpid(), job.level)

    monkeypatch.setattr(pool, "run_job", grow)
    assert len({outcome.row for outcome in pool.run_jobs([JOB, JOB], 1, timeout=100)}) == 1


UNGUARDED = """
import itertools, os, signal, time, mfjax, threadpoolctl
from mfjax.labelling import pool
from mfjax.labelling.calculation.job import Job

def hang(job):
    print(os.getpid(), max(found["num_threads"] for found in threadpoolctl.threadpool_info()), flush=True)
    time.sleep(600)

signal.signal(signal.SIGINT, signal.default_int_handler)
pool.run_job, pool.joblib.cpu_count = hang, lambda: 1
job = Job(mfjax.Dataset.from_frames([2], [[[0, 0, 0]]]), 0, None, (), False, False, True, 1, None, None)
list(pool.run_jobs(itertools.repeat(job), 1, timeout=600))
"""


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_worker_of_an_unguarded_script_has_its_thread_limit_and_ends_with_it(ending, tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    unlimited = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    parent = subprocess.Popen([sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE, env=unlimited)
    try:
        worker, threads = map(int, parent.stdout.readline().split())
        parent.send_signal(ending)
        parent.communicate(timeout=60)  # the worker holds the same pipe open for as long as it lives
    finally:
        parent.kill()
    assert worker != parent.pid and threads == 1 and parent.returncode == -ending
