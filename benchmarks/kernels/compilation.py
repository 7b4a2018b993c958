"""Compilations during sweeps, and during a first and a second run of the command line."""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import jax

import mfjax
from benchmarks.common import kernel_data
from benchmarks.common.measure import print_table, timed
from mfjax import multifidelity as mf


def sweeps() -> list[list[object]]:
    (pool, test, _), compiled, rows = kernel_data.bundled(), [], []

    def listen(event: str, duration_secs: float, **_: object) -> None:
        if event.endswith("backend_compile_duration"):
            compiled.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)

    def run(length_scale: float = 1.0, ridge: float = 1e-8, factor: float = 1.0) -> None:
        labels = pool.labels["energy"]
        data = pool.with_labels("energy", replace(labels, values=factor * labels.values))
        mf.fit(data, length_scale=length_scale, ridge=ridge).predict(test, return_std=True)

    for title, options in {
        "first fit and prediction": {},
        "another length scale": {"length_scale": 2.0},
        "another ridge": {"ridge": 1e-6},
        "other labels": {"factor": 3.0},
    }.items():
        compiled.clear()
        seconds = timed(lambda options=options: run(**options))[0]
        rows.append([title, len(compiled), seconds])
    return rows


def commands() -> list[list[object]]:
    with tempfile.TemporaryDirectory() as folder:
        mfjax.write(kernel_data.bundled().pool, Path(folder) / "data.h5")
        settings = os.environ | {
            "JAX_COMPILATION_CACHE_DIR": f"{folder}/compiled",
            "JAX_EXPLAIN_CACHE_MISSES": "1",
        }
        command, rows = [sys.executable, "-m", "mfjax", "fit", "data.h5", "-o", "model.h5"], []
        for title in ("first `mfjax fit`", "second `mfjax fit`"):
            seconds, done = timed(
                lambda: subprocess.run(command, cwd=folder, env=settings, check=True, capture_output=True)
            )
            rows.append([title, done.stderr.count(b"PERSISTENT COMPILATION CACHE MISS"), seconds])
    return rows


if __name__ == "__main__":
    print_table(["", "Compilations", "Time (s)"], sweeps() + commands())
