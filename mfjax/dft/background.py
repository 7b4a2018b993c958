"""Preparing the next systems while the current one is in use."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from mfjax.errors import MfjaxError

Item = TypeVar("Item")
Prepared = TypeVar("Prepared")


def prefetch(
    prepare: Callable[[Item], Prepared], items: Iterable[Item], *, ahead: int = 2
) -> Generator[Prepared, None, None]:
    """Yield `prepare(item)` for each item in order, working `ahead` items ahead on another thread.

    PySCF's integrals and JAX both release the interpreter, so they overlap. `items` may be endless.
    An exception surfaces at the item that raised it. Close or drop the generator to stop.
    """
    if ahead < 0:
        raise MfjaxError(f"It is not possible to work {ahead} items ahead. Give zero or more.")
    pool, pending = ThreadPoolExecutor(1, "mfjax-prefetch"), deque()
    try:
        for item in items:
            pending.append(pool.submit(prepare, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
