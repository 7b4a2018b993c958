"""Reference labels from PySCF, on nested subsets of the frames."""

from mfjax.labelling.campaign import label

__all__ = ["label"]
