"""The first trial of a user's own code."""

from collections.abc import Generator
from contextlib import contextmanager

import jax
from jax.core import Tracer

from mfjax.errors import MfjaxError


@contextmanager
def tracing(failure: str, remedy: str) -> Generator[None, None, None]:
    """Turn whatever the block raises into a refusal that gives the `failure`, its cause and the `remedy`."""
    try:
        yield
    except MfjaxError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise MfjaxError(f"{failure}: {cause}. {remedy}") from error


def is_traced(tree: object) -> bool:
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(tree))
