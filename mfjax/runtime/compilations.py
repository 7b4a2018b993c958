"""The command line's cache of compiled programs, which neither a kill nor a full disk can break.

To bound a cache, JAX keeps a second file for each entry, and writes nothing more once one of those is
missing. So JAX is given no bound: each entry is then one file, and `caching` removes the oldest.
"""

import glob
import os
import re
import sys
import warnings
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

_FOLDER, _BOUND = "JAX_COMPILATION_CACHE_DIR", "JAX_COMPILATION_CACHE_MAX_SIZE"
_MOST_BYTES = 2**29
_FAULT = r"Error (?:reading|writing) persistent compilation cache entry for '(.*?)'"


@contextmanager
def caching() -> Generator[None, None, None]:
    """Keep what the block compiles. Enter it before JAX is imported."""
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    root, most = platformdirs.user_cache_path("mfjax"), -1
    if _FOLDER not in os.environ:
        os.environ[_FOLDER] = str(root / "compiled")
        most = int(os.environ.pop(_BOUND, _MOST_BYTES))
    drop_broken_entries()
    try:
        yield
    finally:
        if most >= 0 and "jax" in sys.modules:  # which --help does not import
            trim(root, most)


def drop_broken_entries() -> None:
    """From now on, remove a program's entries when JAX cannot read or write one, and do not warn of it.

    JAX writes an entry in place and never over another, so half of one would stay for ever.
    """
    folder, show = os.environ.get(_FOLDER), warnings.showwarning
    if not folder or _BOUND in os.environ:  # a folder that the user has JAX bound is left to JAX
        return

    def drop_or_show(message: Warning | str, *details: Any, **options: Any) -> None:
        if not (fault := re.match(_FAULT, str(message))):
            show(message, *details, **options)
            return
        with suppress(OSError):
            for entry in Path(folder).glob(f"{glob.escape(fault[1])}-*-cache"):
                entry.unlink(missing_ok=True)

    warnings.filterwarnings("always", _FAULT)
    warnings.showwarning = drop_or_show


def trim(root: Path, most_bytes: int) -> None:
    """Keep the entries under `root` that were used last, as far as the file system records their use."""
    entries = []
    for path in root.rglob("*-cache"):
        with suppress(OSError):  # another command may be trimming too
            found = path.stat()
            entries.append((max(found.st_atime, found.st_mtime), found.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        most_bytes -= size
        if most_bytes < 0:
            with suppress(OSError):
                path.unlink()
