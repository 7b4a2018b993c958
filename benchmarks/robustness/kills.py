"""Fifty kills at random moments, across `label`, `fit` and `train`. It takes about six minutes.

After each, every file in the folder must open, and every job that had been reported as done must be kept.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

import mfjax
from benchmarks.common.measure import print_table
from mfjax import hamiltonian
from mfjax import multifidelity as mf
from mfjax.labelling.journal import Journal

# Each program prints a count whenever it has finished something, and would run for far longer than it is let.
PROGRAMS = {
    "label": """
frames = mfjax.example("water")
mfjax.label(
    mfjax.Dataset.from_frames(frames.numbers, frames.positions), "hf/sto-3g", hamiltonian=True,
    output="data.h5", workers=1 + (seed % 6 == 0),
    progress=lambda _, status: print(len(frames) + int(status.split()[0]) - int(status.split()[2])),
)
""",
    "fit": """
while True:
    mfjax.multifidelity.fit(mfjax.example("multifidelity_train")[:100], preset="paper").save("model.h5")
    print(0)
""",
    "train": """
mfjax.hamiltonian.train(
    mfjax.example("water")[:4], steps=10**6, checkpoint="run",
    checkpoint_seconds=0,  # after every step, before it is reported, so that many kills land in a save
    progress=lambda _, status: status.startswith("step") and print(status.split(",")[0].split()[1]),
)
""",
}
KILLS = {"label": 30, "fit": 12, "train": 8}
_START = "import sys, jax, mfjax; jax.config.update('jax_enable_x64', True); seed = int(sys.argv[1])"


def killed(name: str, folder: Path, seed: int) -> list[int]:
    """Kill the program a random time after its first count, and give all that it printed."""
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(folder.parent / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    command = [sys.executable, "-u", "-c", _START + PROGRAMS[name], str(seed)]
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | cache, stdout=subprocess.PIPE, text=True
    ) as process:
        lines = [process.stdout.readline() for _ in range(2)]
        time.sleep(np.random.default_rng(seed).uniform(0, 0.6))
        assert process.poll() is None, f"{name} ended by itself"
        process.kill()
        lines += process.stdout.readlines()  # which ends only when its workers have gone too
    return [int(line) for line in lines if line.strip()]


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    rows = []
    with tempfile.TemporaryDirectory() as root:
        for name, kills in KILLS.items():
            (folder := Path(root) / name).mkdir()
            done, lost, unreadable = 0, 0, 0
            for seed in range(kills):
                counts = killed(name, folder, seed)
                lost += max(done - counts[0], 0)
                done = max(done, *counts)
                try:
                    for path in folder.glob("[!.]*.h5"):
                        (mf.load if name == "fit" else mfjax.read)(path)
                except mfjax.MfjaxError:
                    unreadable += 1
            if name == "label":
                stored = Journal(folder / "data.h5", True).resume(mfjax.read(folder / "data.h5"))
                lost += max(done - stored.hamiltonians["hf/sto-3g"].mask.sum(), 0)
            if name == "train":
                history = hamiltonian.train(mfjax.example("water")[:4], steps=1, checkpoint=folder / "run")[1]
                lost += max(done - history.steps, 0)
            rows.append([name, kills, done, lost, unreadable])
    print_table(["", "Kills", "Jobs or saved steps", "Lost", "Unreadable files"], rows)


if __name__ == "__main__":
    main()
