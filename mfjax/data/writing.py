"""`mfjax.write`."""

from pathlib import Path

from mfjax.data import store
from mfjax.data.dataset import Dataset
from mfjax.data.extxyz import write_extxyz
from mfjax.disk.overwriting import is_xyz


def write(data: Dataset, path: str | Path) -> None:
    """Store `data` at `path`. A file that is already there stays whole until the new one is complete.

    A name that ends in .extxyz or .xyz gets the frames, scalar labels and forces as ASE and MACE read them.
    """
    (write_extxyz if is_xyz(Path(path)) else store.write)(data, path)
