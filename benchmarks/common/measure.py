"""The data folder, clocks, peak memory and tables for the benchmarks."""

import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / "cache"


@dataclass(frozen=True)
class DataFolder:
    """`folder / name` is a file's path or a further folder. If it is missing, the run ends with advice."""

    path: Path

    def __truediv__(self, name: str) -> "Path | DataFolder":
        path = self.path / name
        if not path.exists():
            sys.exit(
                f"{path} is missing. benchmarks/README.md says where to get it. "
                "If the public data sets are in another folder, name it in MFJAX_PUBLIC_DATA."
            )
        return DataFolder(path) if path.is_dir() else path


PUBLIC_DATA = DataFolder(Path(os.environ.get("MFJAX_PUBLIC_DATA") or ROOT.parent / "shared/data").resolve())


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
