"""Cheap quantum-chemistry training data in JAX. The parts load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mfjax.errors import MfjaxError, allowing

if TYPE_CHECKING:
    from mfjax import data, dft, hamiltonian, multifidelity
    from mfjax.data import Dataset, Labels, Level, Matrices, example, read, write
    from mfjax.labelling import label
    from mfjax.runtime.precision import float32
    from mfjax.workflows.diagnosis import doctor
    from mfjax.workflows.inspection import inspect
    from mfjax.workflows.learning.loop import learn
    from mfjax.workflows.learning.report import Learning

__version__ = "0.1.0"
__all__ = [
    "Dataset",
    "Labels",
    "Learning",
    "Level",
    "Matrices",
    "MfjaxError",
    "allowing",
    "data",
    "dft",
    "doctor",
    "example",
    "float32",
    "hamiltonian",
    "inspect",
    "label",
    "learn",
    "multifidelity",
    "read",
    "write",
]

_PARTS = ("data", "dft", "hamiltonian", "multifidelity")
_HOMES = dict.fromkeys(["Dataset", "Labels", "Level", "Matrices", "example", "read", "write"], "data") | {
    "label": "labelling",
    "float32": "runtime.precision",
    "doctor": "workflows.diagnosis",
    "inspect": "workflows.inspection",
    "learn": "workflows.learning.loop",
    "Learning": "workflows.learning.report",
}


def __getattr__(name: str) -> Any:
    if name in _PARTS:
        return import_module(f"mfjax.{name}")
    if name in _HOMES:
        return getattr(import_module(f"mfjax.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'mfjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
