"""The host's free memory, and the refusal of work that would exceed it."""

from contextlib import suppress
from pathlib import Path

import psutil

from mfjax.errors import MfjaxError


def free_memory() -> int:
    """The bytes that this process could still take on the host."""
    available = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's limit, where there is one
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        available = min(available, limit - psutil.Process().memory_info().rss)
    return available


def require_memory(n_bytes: float, what: str, remedy: str, free: int | None = None) -> None:
    """Refuse `what` up front when its estimated peak exceeds what is `free`, by default on the host."""
    available = free_memory() if free is None else free
    if n_bytes > available:
        raise MfjaxError(
            f"{what} needs about {n_bytes / 2**30:.1f} GiB and {available / 2**30:.1f} GiB are free. {remedy}"
        )
