"""A real Dask scheduler and workers on loopback."""

import socket
import time

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info

import mfjax
from mfjax import Dataset, MfjaxError
from mfjax.labelling import cluster
from mfjax.labelling.calculation.job import Job, Outcome

FRAMES = Dataset.from_frames([1, 1], [[[0, 0, 0], [0, 0, r]] for r in np.linspace(0.6, 1.3, 8)])
LEVELS = ["hf/sto-3g", "mp2/cc-pvdz:4"]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, **options) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.slow
def test_two_workers_give_the_local_labels_though_one_is_killed(client, tmp_path, monkeypatch):
    submit, started, late = Client.submit, [], []

    def watched(self, function, job, threads, **options):
        started.append(job)
        if len(started) == 5:
            (victim,) = self.run(lambda: psutil.Process().pid, workers=options["workers"]).values()
            psutil.Process(victim).suspend()
            future = submit(self, function, job, threads, **options)
            psutil.Process(victim).kill()
            return future
        return submit(self, function, job, threads, **options)

    def fetch_too_late(future, fetch=cluster._fetch):
        if len(started) > 9 and not late:
            late.extend(future.client.who_has([future])[future.key])
            psutil.Process(*client.run(lambda: psutil.Process().pid, workers=late).values()).kill()
        return fetch(future)

    monkeypatch.setattr(Client, "submit", watched)
    monkeypatch.setattr(cluster, "_fetch", fetch_too_late)
    monkeypatch.setattr(cluster, "_SECONDS_TO_FETCH", 1)
    address = client.scheduler.address
    mfjax.label(FRAMES, LEVELS, hamiltonian=True, scheduler=address, output=tmp_path / "data.h5")
    ours, local = mfjax.read(tmp_path / "data.h5"), mfjax.label(FRAMES, LEVELS, hamiltonian=True, workers=1)
    assert [job.level.method for job in started] == ["mp2"] * 4 + ["hf"] * 10
    np.testing.assert_allclose(
        ours.labels["energy"].values, local.labels["energy"].values, rtol=0, atol=1e-12
    )
    np.testing.assert_allclose(
        *(d.hamiltonians["hf/sto-3g"].values for d in (ours, local)), rtol=0, atol=1e-10
    )

    def run(job, threads):
        if job.row == 0:
            time.sleep(600)
        if job.row == 1:
            raise OSError("no scratch space")
        return Outcome(job.row, job.level, {"energy": -threads}, {"energy": 1.0})

    monkeypatch.setattr(Client, "submit", submit)
    monkeypatch.setattr(cluster, "_run", run)
    client.wait_for_workers(2)
    client.run(lambda: Outcome.__name__)  # a new worker first loads its libraries
    with pytest.warns(UserWarning, match=r"(?s)2 of 8 jobs failed.*no scratch space.*over 2 s"):
        data = mfjax.label(FRAMES, "hf/sto-3g", scheduler=address, timeout=2, shuffle=False)
    assert data.labels["energy"].values[2:, 0].tolist() == [-2] * 6


def test_a_job_gets_its_workers_threads(monkeypatch):
    def run(job):
        return Outcome(0, job.level, {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()})

    monkeypatch.setattr(cluster, "start_worker", lambda threads: None)
    monkeypatch.setattr(cluster, "run_job", run)
    job = Job(FRAMES[:1], 0, mfjax.Level.parse("hf/sto-3g"), (), False, False, True, 1, None, None)
    assert [max(cluster._run(job, threads).values.values()) for threads in (1, 2)] == [1, 2]


def test_an_address_without_a_scheduler_is_refused(monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as unused, pytest.raises(MfjaxError, match="No Dask scheduler answers"):
        unused.bind(("127.0.0.1", 0))
        mfjax.label(FRAMES, "hf/sto-3g", scheduler=f"127.0.0.1:{unused.getsockname()[1]}")
