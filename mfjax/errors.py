"""Refusals: how mfjax says that it cannot give a right answer."""

from collections.abc import Generator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

# The checks that rest on evidence, not on proof, and so can be overridden by name.
CHECKS = ("bond-lengths", "order", "outliers", "precision", "shifted", "spreads")
_allowed: ContextVar[tuple[str, ...]] = ContextVar("allowed", default=())


class MfjaxError(ValueError):
    """Input that mfjax refuses. The message names the cause and the remedy."""


class MissingLevelError(MfjaxError):
    """A text file has no labels of the name that was asked for."""


@contextmanager
def about(*sources: object) -> Generator[None, None, None]:
    """Put the names of files in front of any refusal raised in the block."""
    names = ", ".join(str(source) for source in sources if source is not None)
    try:
        yield
    except MfjaxError as error:
        raise type(error)(f"{names}: {error}" if names else str(error)) from error


@contextmanager
def allowing(*checks: str) -> Generator[None, None, None]:
    """Within the block, let pass what the named `CHECKS` would refuse."""
    if unknown := [name for name in checks if name not in CHECKS]:
        raise MfjaxError(f"There is no check {unknown[0]!r}. Choose from {', '.join(CHECKS)}.")
    token = _allowed.set((*_allowed.get(), *checks))
    try:
        yield
    finally:
        _allowed.reset(token)


def suspect(check: str, message: str) -> None:
    """Refuse with `message`, unless `check` is allowed."""
    if check not in _allowed.get():
        raise MfjaxError(
            f"{message} If the data is right, pass --allow {check} "
            f'(in Python, with mfjax.allowing("{check}")).'
        )


def free_memory() -> int:
    """The bytes that this process could still take on the host."""
    import psutil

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
