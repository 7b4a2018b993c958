import resource
import shutil
import sys
import tempfile

import jax
import numpy as np
import pytest

from mfjax import MfjaxError, hamiltonian, write
from mfjax.cli.hamiltonian import train as train_command
from mfjax.hamiltonian.training import checkpoints


def interrupt(monkeypatch, step, *datasets, **options):
    """Save a checkpoint after `step` steps and after the next, and stop the run two steps later."""

    def progress(fraction, status):
        done = int(status.split(",")[0].split()[1]) if status.startswith("step") else 0
        monkeypatch.setattr(checkpoints.Checkpoints, "is_due", lambda _: done in (step - 1, step))
        if done == step + 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hamiltonian.train(*datasets, progress=progress, **options)


@pytest.mark.slow
@pytest.mark.parametrize("method", [*hamiltonian.METHODS, None])
def test_a_resumed_run_ends_exactly_as_an_unbroken_one(
    water, supervised, tiny, method, tmp_path, monkeypatch
):
    datasets = (water[:3], water[3:20] if method else None)
    options = {"steps": 40, "method": method or "replay"}
    if method == "replay":
        options |= {"start": supervised[0], "adapter": True}
    elif method is None:
        options |= {"sizes": tiny}
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)
    whole, expected = hamiltonian.train(*datasets, **options)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)  # replay's SCFs move to the spare core
    (tmp_path / "7").mkdir()
    interrupt(monkeypatch, 20, *datasets, checkpoint=tmp_path, **options)
    statuses = []
    net, history = hamiltonian.train(
        *datasets, checkpoint=tmp_path, progress=lambda _, status: statuses.append(status), **options
    )
    assert statuses[2].startswith("step 22,")
    assert all(map(np.array_equal, jax.tree.leaves(net.model), jax.tree.leaves(whole.model)))
    for name in ("steps", "best_step", "labels", "unlabelled"):
        assert getattr(history, name) == getattr(expected, name)
    for purpose in ("scales", "training", "validation"):
        assert history.fock_builds.get(purpose) == expected.fock_builds.get(purpose)
    seconds = [record["seconds"] for record in history.records]
    assert seconds == sorted(seconds)
    hamiltonian.remove_checkpoint(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["7"]


def test_another_runs_checkpoint_and_a_damaged_one_are_refused(water, tmp_path, monkeypatch):
    interrupt(monkeypatch, 2, water[:3], steps=10, checkpoint=tmp_path)
    with pytest.raises(MfjaxError, match="differs in its seed and labelled frames"):
        hamiltonian.train(water[:4], steps=10, seed=1, checkpoint=tmp_path)
    files = [path for path in tmp_path.rglob("arrays/**/*") if path.is_file()]
    for path in files:
        path.write_bytes(b"")
    with pytest.raises(MfjaxError, match="damaged"):
        hamiltonian.train(water[:3], steps=10, checkpoint=tmp_path)
    with pytest.raises(MfjaxError, match="cannot hold checkpoints"):
        hamiltonian.train(water[:3], steps=10, checkpoint=files[0])


def test_a_checkpoint_of_format_1_opens(stored, tmp_path):
    shutil.copytree(stored / "checkpoint_format_1", tmp_path / "run")
    arrays, notes = checkpoints.Checkpoints(tmp_path / "run", {"seed": 0}).latest()
    assert (arrays["0"].tolist(), notes["budget"]) == ([1.5, 2.5], [7, 60.0, 5.0, 0.0])


def test_a_checkpoint_with_a_setting_that_the_run_lacks_is_refused(tmp_path):
    checkpoints.Checkpoints(tmp_path, {"float32": True}).save(1, checkpoints.Snapshot({"0": np.ones(2)}, {}))
    with pytest.raises(MfjaxError, match="differs in its float32"):
        checkpoints.Checkpoints(tmp_path, {}).latest()


def test_a_disk_that_fills_costs_no_step_that_can_be_kept(water, tmp_path, monkeypatch, capfd):
    """After the checkpoint of step 3, no file may outgrow 100 kB."""
    limits, train, steps = resource.getrlimit(resource.RLIMIT_FSIZE), hamiltonian.train, []

    def fill(fraction, status):
        if status.startswith("step"):
            steps.append(int(status.split(",")[0].split()[1]))
            monkeypatch.setattr(checkpoints.Checkpoints, "is_due", lambda _: steps[-1] >= 2)
            if steps[-1] == 3:
                resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))

    write(water[:3], tmp_path / "water.h5")
    monkeypatch.setattr(
        hamiltonian, "train", lambda *sets, progress, **rest: train(*sets, progress=fill, **rest)
    )
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python would leave it cut short
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    try:
        with (
            pytest.warns(UserWarning, match=r"cannot be saved .*File too large") as said,
            pytest.raises(MfjaxError, match=r"net\.h5 could not be written .* goes on from step 3"),
        ):
            train_command(tmp_path / "net.h5", tmp_path / "water.h5", steps=7)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert steps == [1, 2, 3, 4, 5, 6, 7] and len(said) == 1 and "Traceback" not in capfd.readouterr().err
    train_command(tmp_path / "net.h5", tmp_path / "water.h5", steps=7)
    assert steps[7:] == [4, 5, 6, 7] and hamiltonian.load(tmp_path / "net.h5").provenance[0]["steps"] == 7
    assert sorted(path.name for path in tmp_path.iterdir()) == ["net.h5", "water.h5"]
