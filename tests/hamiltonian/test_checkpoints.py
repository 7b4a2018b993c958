import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

from mfjax import MfjaxError, hamiltonian
from mfjax.hamiltonian import checkpoints


def interrupt(monkeypatch, step, *datasets, **options):
    """Save a checkpoint after `step` steps and after the next, and stop the run two steps later."""

    def progress(fraction, status):
        done = int(status.split(",")[0].split()[1]) if status.startswith("step") else 0
        monkeypatch.setattr(checkpoints, "_INTERVAL", 0.0 if done in (step - 1, step) else np.inf)
        if done == step + 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hamiltonian.train(*datasets, progress=progress, **options)


@pytest.mark.parametrize("method", [*hamiltonian.METHODS, None])
def test_a_resumed_run_ends_exactly_as_an_unbroken_one(water, supervised, method, tmp_path, monkeypatch):
    datasets = (water[:3], water[3:20] if method else None)
    options = {"steps": 40, "method": method or "replay"}
    if method == "replay":
        options |= {"start": supervised[0], "adapter": True}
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
    assert all(map(np.array_equal, jax.tree.leaves(net), jax.tree.leaves(whole)))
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


def test_a_checkpoint_of_format_1_opens(tmp_path):
    shutil.copytree(Path(__file__).with_name("checkpoint_format_1"), tmp_path / "run")
    arrays, notes = checkpoints.Checkpoints(tmp_path / "run", {"seed": 0}).latest()
    assert (arrays["0"].tolist(), notes["budget"]) == ([1.5, 2.5], [7, 60.0, 5.0, 0.0])
