"""Reading at ten times the size of QeMFi, and refusals past the limits. It takes about four minutes.

Each case runs in a process of its own, capped at 8 GiB of data and 10 CPU minutes. Times are CPU seconds.
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import numpy as np
from ase.build import molecule

import mfjax
from benchmarks.common.measure import peak_gib, print_table, run_again
from mfjax import multifidelity as mf

_MEMORY, _SECONDS = 8 * 2**30, 600


def text_files(count: int) -> Callable[[], object]:
    """Ethanol frames with ids, and a table of two levels in the opposite order."""
    atoms = molecule("CH3CH2OH")
    body = "".join(f"{a.symbol} {a.x:.8f} {a.y:.8f} {a.z:.8f}\n" for a in atoms)
    with Path("frames.xyz").open("w") as stream:
        stream.writelines(f"9\nid=m{row} Properties=species:S:1:pos:R:3\n{body}" for row in range(count))
    with Path("labels.csv").open("w") as stream:
        stream.write("id,low,high\n")
        stream.writelines(f"m{row},{-154 - row / 1e7},{-155 - row / 1e7}\n" for row in reversed(range(count)))
    return lambda: mfjax.read("frames.xyz", labels="labels.csv", levels="low,high")


def many_frames() -> Callable[[], object]:
    np.savez_compressed("frames.npz", z=[2], R=np.zeros((4_000_001, 1, 3), np.float32))
    return lambda: mfjax.read("frames.npz")


def many_atoms() -> Callable[[], object]:
    Path("frames.xyz").write_text("1000000\n\n" + "H 0 0 0\n" * 1_000_000)
    return lambda: mfjax.read("frames.xyz")


def many_points(count: int) -> Callable[[], object]:
    positions = np.random.default_rng(0).normal(molecule("H2O").positions, 0.03, (count, 3, 3))
    labels = mfjax.Labels.from_array(positions[:, 0, :1], ["only"])
    data = mfjax.Dataset.from_frames([8, 1, 1], positions).with_labels("energy", labels)
    return lambda: mf.fit(data)


CASES = {
    "read 135,000 frames and their table": partial(text_files, 135_000),
    "read 1,350,000 frames and their table": partial(text_files, 1_350_000),
    "4,000,001 frames": many_frames,
    "a frame of 1,000,000 atoms": many_atoms,
    "a fit on 131,073 points": partial(many_points, 131_073),
    "a fit on 100,000 points": partial(many_points, 100_000),
}


def run(name: str) -> None:
    jax.config.update("jax_enable_x64", True)
    for limit, value in ((resource.RLIMIT_DATA, _MEMORY), (resource.RLIMIT_CPU, _SECONDS)):
        resource.setrlimit(limit, (value, value))
    work, outcome = CASES[name](), "done"
    start = time.process_time()
    try:
        work()
    except mfjax.MfjaxError as error:
        outcome = str(error)
    print(f"| {name} | {time.process_time() - start:.3g} | {peak_gib():.2f} | {outcome} |")


if __name__ == "__main__":
    if sys.argv[1:]:
        run(sys.argv[1])
    else:
        print_table(["Case", "Time (s)", "Peak (GiB)", "Outcome"], [])
        for case in CASES:
            with tempfile.TemporaryDirectory() as folder:
                run_again(case, cwd=folder)
