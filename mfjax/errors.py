"""Refusals: how mfjax says that it cannot give a right answer."""

from collections.abc import Generator
from contextlib import contextmanager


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


def require_float64(what: str) -> None:
    """Refuse to run `what` while JAX would silently round its arrays to float32."""
    import jax

    if jax.dtypes.canonicalize_dtype("float64") != "float64":
        raise MfjaxError(
            f"{what} needs float64. Call jax.config.update('jax_enable_x64', True) "
            "at the start of the program, or set JAX_ENABLE_X64=1."
        )


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse `what` up front when its estimated peak exceeds the memory that is free."""
    import psutil

    available = psutil.virtual_memory().available
    if n_bytes > available:
        raise MfjaxError(
            f"{what} needs about {n_bytes / 2**30:.1f} GiB and {available / 2**30:.1f} GiB are free. {remedy}"
        )
