"""Float64 by default, and float32 only on request."""

from collections.abc import Generator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

import jax

from mfjax.errors import MfjaxError

_asked: ContextVar[bool] = ContextVar("float32", default=False)


@contextmanager
def float32() -> Generator[None, None, None]:
    """Within the block, compute on the device in float32, as a TPU needs. It costs accuracy.

    Labels and offsets stay in float64 on the host. Products keep all 24 bits: none is in TF32 or bfloat16.
    JAX's caches are cleared at both ends of the block, so put it around whole pieces of work.
    """
    with _switched(True), jax.default_matmul_precision("highest"):
        yield


def outside_float32() -> AbstractContextManager:
    """For work that is in float64 even within `float32`."""
    return _switched(False) if _asked.get() else nullcontext()


@contextmanager
def _switched(asked: bool) -> Generator[None, None, None]:
    # JAX remembers the type that it gave a NumPy constant, and would use it in the other precision too.
    token = _asked.set(asked)
    jax.clear_caches()
    try:
        with jax.enable_x64(not asked):
            yield
    finally:
        jax.clear_caches()
        _asked.reset(token)


def working_precision() -> AbstractContextManager:
    """Float64, whatever JAX's own setting, unless `float32` was asked for."""
    return jax.enable_x64(not _asked.get())


def is_float32() -> bool:
    return jax.dtypes.canonicalize_dtype("float64") != "float64"


def require_precision(what: str) -> None:
    """Refuse to run `what` while JAX would round its arrays to float32 without being asked to."""
    if is_float32() and not _asked.get():
        raise MfjaxError(
            f"{what} needs float64. Call jax.config.update('jax_enable_x64', True) at the start of the "
            "program, or set JAX_ENABLE_X64=1. On a TPU, work inside `with mfjax.float32():`."
        )


def refuse_rounding(fitted_in_float32: bool) -> None:
    """The weights of a kernel fit in float64 are large and cancel, so rounding them leaves noise."""
    if is_float32() and not fitted_in_float32:
        raise MfjaxError("This model was fitted in float64. Predict in float64, or fit it again in float32.")
