"""The small datasets that ship with mfjax. scripts/make_bundled_data.py makes them."""

from pathlib import Path

from mfjax.data.dataset import Dataset
from mfjax.data.names import choose
from mfjax.data.store import read_store

_FOLDER = Path(__file__).parent / "bundled"


def example(name: str) -> Dataset:
    """One of `multifidelity_train`, `multifidelity_validation`, `multifidelity_test` and `water`."""
    names = sorted(path.stem for path in _FOLDER.glob("*.h5"))
    return read_store(_FOLDER / f"{choose('example', name, names)}.h5")
