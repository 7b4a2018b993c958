"""Sharing the cores between BLAS and JAX."""

import sys
import threading
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

# The limit is global, and threads may enter and leave in any order: the last to leave lifts it.
# The lock is re-entrant because a dropped generator may be collected, and leave, while it is held.
_lock, _holders, _limit = threading.RLock(), set(), ExitStack()


@cache
def _blas(with_pyscf: bool) -> ThreadpoolController:
    """It knows only the libraries that are loaded, and PySCF brings one more."""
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
            _limit.enter_context(_blas("pyscf.lib" in sys.modules).limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            _holders.remove(token)
            if not _holders:
                _limit.close()
