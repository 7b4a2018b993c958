"""Sharing the cores between PySCF and JAX, and preparing the next systems meanwhile."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax
from pyscf import lib

from mfjax.errors import MfjaxError
from mfjax.runtime.blas import serial_blas
from mfjax.runtime.devices import inheriting

Item = TypeVar("Item")
Prepared = TypeVar("Prepared")


def prefetch(
    prepare: Callable[[Item], Prepared], items: Iterable[Item], *, ahead: int = 2
) -> Generator[Prepared, None, None]:
    """Yield `prepare(item)` for each item in order, working `ahead` items ahead on another thread.

    That thread gives PySCF half of a device's cores, and `serial_blas` holds until the generator ends.
    `items` may be endless. An exception surfaces at the item that raised it. Close the generator to stop.
    """
    if ahead < 0:
        raise MfjaxError(f"It is not possible to work {ahead} items ahead. Give zero or more.")
    threads = max(1, lib.num_threads() // (2 * jax.local_device_count()))
    prepare_as_caller = inheriting(prepare)
    # OpenMP counts threads for each calling thread, so the caller's own PySCF jobs keep theirs.
    pool, pending = ThreadPoolExecutor(1, "mfjax-prefetch", _use_threads, (threads,)), deque()
    with serial_blas():
        try:
            for item in items:
                pending.append(pool.submit(prepare_as_caller, item))
                if len(pending) > ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def _use_threads(count: int) -> None:
    if lib.num_threads() != count:  # without OpenMP, setting it would warn
        lib.num_threads(count)
