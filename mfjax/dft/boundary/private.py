"""All that mfjax reads of PySCF's private attributes. A new release of PySCF may need a change here."""

from typing import Any

import numpy as np


def stored_integrals(solver: Any) -> np.ndarray | None:
    """The two-electron integrals that a mean-field object holds: a user's own, or those of its last run."""
    return solver._eri


def integrator(solver: Any) -> Any:
    """The `NumInt` by which a Kohn-Sham object evaluates its functional."""
    return solver._numint
