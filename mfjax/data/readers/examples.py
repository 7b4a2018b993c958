"""The small datasets that ship with mfjax. scripts/make_bundled_data.py makes them."""

from pathlib import Path

from mfjax.data.dataset import Dataset
from mfjax.data.store import read_store
from mfjax.names import choose

_FOLDER = Path(__file__).parents[1] / "bundled"


def example(name: str) -> Dataset:
    """One of `multifidelity_train`, `multifidelity_validation`, `multifidelity_test` and `water`."""
    names = sorted(path.stem for path in _FOLDER.glob("*.h5"))
    return read_store(_FOLDER / f"{choose('example', name, names)}.h5")
