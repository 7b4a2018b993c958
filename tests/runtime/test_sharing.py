"""Any set of devices gives what one does."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ase.build import molecule

import mfjax
from mfjax import MfjaxError, hamiltonian
from mfjax import multifidelity as mf


def run(inputs, folder, hosts, devices):
    shutil.copytree(inputs, folder)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    settings = {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, Path(__file__).with_name("program.py"), folder]
    processes = [
        subprocess.Popen(command + [str(port), str(host)] * (hosts > 1), env=os.environ | settings)
        for host in range(hosts)
    ]
    try:
        assert [process.wait(500) for process in processes] == [0] * hosts
    finally:
        for process in processes:
            process.kill()
    return [dict(np.load(folder / f"{host}.npz")) for host in range(hosts)]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, positions = tmp_path_factory.mktemp("inputs"), molecule("H2O").positions
    frames = mfjax.Dataset.from_frames(
        [8, 1, 1], np.random.default_rng(0).normal(positions, 0.03, (30, 3, 3))
    )
    water = mfjax.label(frames, "hf/sto-3g", hamiltonian=True, workers=1)
    mfjax.write(water, folder / "water.h5")
    mf.fit(water[:20], length_scale=1.0, ridge=1e-8).save(folder / "model.h5")
    return folder


@pytest.fixture(scope="module")
def alone(inputs, tmp_path_factory):
    return run(inputs, tmp_path_factory.mktemp("alone") / "run", 1, 1)[0]


@pytest.mark.slow
@pytest.mark.parametrize(("hosts", "devices"), [(1, 4), (2, 1)])
def test_steps_and_predictions_are_those_of_one_device(inputs, alone, tmp_path, hosts, devices):
    found = run(inputs, tmp_path / "run", hosts, devices)
    assert sorted(row for host in found for row in host["prepared"]) == [0, 1, 2, 3, 4]
    assert alone["counts"].all()
    for host in found:
        assert host["counts"].tolist() == alone["counts"].tolist() and not host["resumed"].any()
        for name, tolerance in {"weights": 1e-5, "matrices": 1e-7, "energies": 1e-9, "kernel": 1e-9}.items():
            np.testing.assert_allclose(host[name], alone[name], rtol=0, atol=tolerance, err_msg=name)
        np.testing.assert_allclose(host["errors"], alone["errors"], rtol=1e-4)


def test_a_step_needs_a_batch():
    with pytest.raises(MfjaxError, match="0 batches cannot be shared by 1 device"):
        hamiltonian.train(unlabelled=mfjax.example("water"), batches=0)
