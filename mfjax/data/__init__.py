"""The data model that both halves share, and its files."""

from mfjax.data.dataset import Batch, Dataset
from mfjax.data.labels import Labels, Matrices
from mfjax.data.levels import Level
from mfjax.data.published.qh9 import qh9_split, read_qh9
from mfjax.data.published.schnorb import read_schnorb, schnorb_split
from mfjax.data.readers.examples import example
from mfjax.data.readers.reading import read
from mfjax.data.writing import write

__all__ = [
    "Batch",
    "Dataset",
    "Labels",
    "Level",
    "Matrices",
    "example",
    "qh9_split",
    "read",
    "read_qh9",
    "read_schnorb",
    "schnorb_split",
    "write",
]
