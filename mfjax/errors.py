"""Refusals: how mfjax says that it cannot give a right answer."""

from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar

# The checks that rest on evidence, not on proof, and so can be overridden by name.
CHECKS = ("bond-lengths", "forces", "order", "outliers", "precision", "shifted", "spreads")
_allowed: ContextVar[tuple[str, ...]] = ContextVar("allowed", default=())


class MfjaxError(ValueError):
    """Input that mfjax refuses. The message names the cause and the remedy."""


class MissingLevelError(MfjaxError):
    """A file has no labels of the name that was asked for."""


class FailedJobsError(MfjaxError):
    """No job of a run gave a label."""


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
    """Within the block, let pass what the named checks would refuse. docs/checks.md lists them."""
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
