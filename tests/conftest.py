"""Tests are stricter than users: float64, no rank promotion, and jaxtyping's shapes enforced."""

import os
from contextlib import contextmanager
from pathlib import Path

import jax
import pytest
from hypothesis import settings
from jax.experimental.compilation_cache import compilation_cache
from jaxtyping import install_import_hook

# Compilation is most of the tests' time, and these emitters take a third less of it.
if jax.__version_info__ < (0, 11):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
install_import_hook("mfjax", "beartype.beartype(conf=beartype.BeartypeConf(is_pep484_tower=True))")
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, as benchmarks/README.md describes it."""
    folder = Path(os.environ.get("MFJAX_PUBLIC_DATA") or Path(__file__).parents[2] / "shared/data").resolve()
    if not folder.is_dir():
        pytest.skip(f"the public data sets are not in {folder}; see benchmarks/README.md")
    return folder


@pytest.fixture(scope="session")
def stored():
    """The folder of files that a release wrote. Never edit or regenerate them."""
    return Path(__file__).parent / "formats" / "stored"


@pytest.fixture(scope="session", autouse=True)
def _shared_compilation_cache(tmp_path_factory, worker_id):
    """One for each run, so that no worker or child process compiles what another has. Not the user's."""
    run = tmp_path_factory.getbasetemp()
    folder = str((run if worker_id == "master" else run.parent) / "compiled")
    folder = os.environ.get("JAX_COMPILATION_CACHE_DIR", folder)
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    compilation_cache.reset_cache()  # collecting the tests may have compiled without one
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", folder)
        yield


@pytest.fixture(scope="session")
def compilations():
    """A context that lists the compilations made inside it."""

    @contextmanager
    def watch():
        seen = []

        def listen(event, seconds, **details):
            seen.extend([details] * event.endswith("backend_compile_duration"))

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            yield seen
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)

    return watch
