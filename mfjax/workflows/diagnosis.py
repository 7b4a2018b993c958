"""What this installation has to work with."""

import platform
from collections import Counter
from importlib.metadata import PackageNotFoundError, version

import jax
import jax.numpy as jnp
import joblib
import numpy as np

from mfjax.multifidelity.core.cholesky import MOST_ROWS, TiledCholesky
from mfjax.runtime.devices import free_device_memory
from mfjax.runtime.memory import free_memory
from mfjax.runtime.precision import is_float32

_PACKAGES = ("mfjax", "jax", "jaxlib", "flax", "equinox", "pyscf", "ase", "numpy", "distributed")
_FEATURES = 256


def doctor() -> dict[str, dict[str, str]]:
    """The versions, devices, precision and memory that this installation has to work with."""
    kinds = Counter(f"{device.platform} ({device.device_kind})" for device in jax.devices())
    fitting = [
        rows
        for rows in range(1024, MOST_ROWS + 1, 1024)
        if TiledCholesky.n_bytes(rows, _FEATURES) < free_device_memory()
    ]
    return {
        "Versions": {"python": platform.python_version()} | {name: _version(name) for name in _PACKAGES},
        "Devices": {
            "devices": ", ".join(f"{count} {kind}" for kind, count in kinds.items()),
            "hosts": str(jax.process_count()),
            "cores here": str(joblib.cpu_count()),
        },
        "Precision": {
            "working": "float32" if is_float32() else "float64",
            "error of a product in that": _product_error(float, "highest"),
            "in float32, as mfjax asks for it": _product_error(np.float32, "highest"),
            "in float32, by the device's default": _product_error(np.float32, "default"),
        },
        "Memory": {
            "free on the host": f"{free_memory() / 2**30:.1f} GiB",
            "free on the first device": f"{free_device_memory() / 2**30:.1f} GiB",
            "largest exact kernel fit": f"{max(fitting, default=0):,} points of {_FEATURES} features",
        },
    }


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"


def _product_error(dtype: type, precision: str) -> str:
    """Relative, and measured on the device, since some round a product's factors to 8 or 11 bits."""
    matrix = np.random.default_rng(0).normal(size=(256, 256))
    found, true = jnp.matmul(*[jnp.asarray(matrix, dtype)] * 2, precision=precision), matrix @ matrix
    return f"{np.linalg.norm(np.asarray(found) - true) / np.linalg.norm(true):.0e}"
