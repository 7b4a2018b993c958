"""Sharing the cores between PySCF, BLAS and JAX, and preparing the next systems meanwhile."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import jax
from pyscf import lib
from threadpoolctl import ThreadpoolController

from mfjax.errors import MfjaxError
from mfjax.runtime.devices import inheriting

Item = TypeVar("Item")
Prepared = TypeVar("Prepared")

# The limit is global, and threads may enter and leave in any order: the last to leave lifts it.
# The lock is re-entrant because a dropped generator may be collected, and leave, while it is held.
_lock, _holders, _limit = threading.RLock(), set(), ExitStack()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Generator[None, None, None]:
    """Keep NumPy's and SciPy's BLAS, which JAX's `eigh` calls too, on one thread.

    After each threaded call, however small, OpenBLAS keeps its threads spinning for a tenth of a
    second. That is longer than the Fock build of a small molecule, which then lacks those cores.
    """
    token = object()
    with _lock:
        _holders.add(token)
        if len(_holders) == 1:
            _limit.enter_context(_blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            _holders.remove(token)
            if not _holders:
                _limit.close()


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
