"""How far a job's iterations go, and how it says that they gave no answer."""

ENERGY_TOLERANCE = 1e-10
# Everything but the SCF energy is first order in the orbital gradient, so PySCF's 1e-5 is too loose.
GRADIENT_TOLERANCE = 1e-6
# An eigenvalue is second order in its residual, so this gives about 1e-7 hartree.
RESIDUAL_TOLERANCE = 1e-4


class NotConvergedError(RuntimeError):
    """An iteration stopped short of its tolerance, or of the state that was asked for."""
