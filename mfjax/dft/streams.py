"""Sums over many small blocks of work, on several cores at once."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import TypeVar

import jax
import numpy as np
import psutil
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array

Total = TypeVar("Total")

# Every stream is compiled on its own, so more of them lengthen the first call.
MAX_STREAMS = 4
_KEPT = "kept for the backward pass"


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def _n_streams() -> int:
    if not on_cpu():
        return 1
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    return min(cores or 1, MAX_STREAMS)


def keep(value: Array) -> Array:
    """Mark a small, dear value that a backward pass through `accumulate` should not recompute."""
    return checkpoint_name(value, _KEPT)


def recomputed(function: Callable) -> Callable:
    """`function`, storing for reverse mode only its arguments and what it marks with `keep`."""
    policy = jax.checkpoint_policies.save_only_these_names(_KEPT)
    return jax.checkpoint(function, policy=policy, prevent_cse=False)


def accumulate(add_block: Callable[[Total, Array], Total], zero: Total, n_blocks: int) -> Total:
    """Apply `add_block(total, index)` for every index below `n_blocks`.

    XLA splits an operation that fits in a core's cache badly or not at all, but it does run
    independent loops side by side. So the blocks are dealt out to one loop per core.
    """
    step = recomputed(lambda total, index: (add_block(total, index), None))
    streams = min(_n_streams(), n_blocks)
    totals = [lax.scan(step, zero, np.arange(first, n_blocks, streams))[0] for first in range(streams)]
    return jax.tree.map(lambda *parts: reduce(operator.add, parts), *totals)
