"""Learning and cost curves of every method, on paired nested draws."""

from mfjax.multifidelity.studies.running import curves
from mfjax.multifidelity.studies.study import Study

__all__ = ["Study", "curves"]
