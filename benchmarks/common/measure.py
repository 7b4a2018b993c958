"""Clocks, peak memory and tables for the benchmarks."""

import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import jax

ROOT = Path(__file__).resolve().parents[2]
PUBLIC_DATA, CACHE = ROOT.parent / "shared" / "data", ROOT / "cache"


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """Wall seconds of one call, with the device's queue drained, and its result."""
    start = time.perf_counter()
    result = jax.block_until_ready(work())
    return time.perf_counter() - start, result


def median_seconds(work: Callable[[], Any], repeats: int = 5) -> float:
    """The median wall time of `repeats` calls. Compile before calling this."""
    return statistics.median(timed(work)[0] for _ in range(repeats))


def kept(path: Path, compute: Callable[[], Any]) -> Any:
    """What `compute` gave the first time, through the JSON file `path`."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_text(json.dumps(compute()))
        path.with_suffix(".part").replace(path)
    return json.loads(path.read_text())


def run_again(*arguments: str | Path, cwd: str | Path = ".", **variables: str) -> None:
    """Run the present benchmark in a process of its own, with these arguments and environment variables."""
    command = [sys.executable, "-m", sys.modules["__main__"].__spec__.name, *arguments]
    subprocess.run(command, cwd=cwd, env=os.environ | {"PYTHONPATH": str(ROOT)} | variables, check=True)


def peak_gib() -> float:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown, ready for the docs."""
    for cells in [header, ["---"] * len(header), *rows]:
        print(
            "| " + " | ".join(f"{c:.4g}" if isinstance(c, float) else str(c) for c in cells) + " |",
            flush=True,
        )
