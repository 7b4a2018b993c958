"""The command line's cache goes on working, whatever a kill or a full disk has left in it."""

import os
import subprocess
import sys

from mfjax.runtime.compilations import trim

PROGRAM = """
import os, resource
from pathlib import Path
from mfjax.runtime.compilations import caching

with caching():
    import jax

    folder, hits = Path(os.environ["JAX_COMPILATION_CACHE_DIR"]), []
    jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("cache_hits")))

    def is_cached():
        jax.clear_caches()
        hits.clear()
        assert float(jax.jit(jax.lax.neg)(2.0)) == -2
        return any(hits)

    # What a worker leaves that is killed between an entry and its time of use, under JAX's own bound.
    folder.mkdir(parents=True)
    for place in (folder, folder.parent):
        (place / "jit_other-0123-cache").write_bytes(b"entry")
    assert [is_cached(), is_cached()] == [False, True]
    (entry,) = folder.glob("jit_neg-*")
    for size in (entry.stat().st_size // 2, 0):
        os.truncate(entry, size)
        assert [is_cached(), is_cached()] == [False, True]
    entry.unlink()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    assert not is_cached() and not entry.exists()
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [is_cached(), is_cached()] == [False, True]
assert not entry.exists()
"""


def test_broken_entries_are_replaced_without_a_word(tmp_path):
    settings = {name: value for name, value in os.environ.items() if "_CACHE_" not in name}
    settings |= {
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path),
        "JAX_COMPILATION_CACHE_MAX_SIZE": "99",
    }
    done = subprocess.run([sys.executable, "-B", "-c", PROGRAM], env=settings, capture_output=True, text=True)
    assert done.returncode == 0 and "cache" not in done.stderr, done.stderr


def test_the_entries_that_were_used_last_are_kept(tmp_path):
    for name, (used, made) in {
        "a-cache": (9, 1),
        "b-cache": (2, 2),
        "c-cache": (3, 3),
        "mine": (0, 0),
    }.items():
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (used, made))
    trim(tmp_path, 25)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a-cache", "c-cache", "mine"]
