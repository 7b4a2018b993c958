"""The lowest singlet excitation energies of an SCF solution, whatever their symmetry."""

from typing import Any

import numpy as np
from jaxtyping import Float
from pyscf import tdscf

from mfjax.labelling.calculation.convergence import RESIDUAL_TOLERANCE, NotConvergedError
from mfjax.labelling.calculation.frontier import frontier_modes, orbital_gaps, starting_vectors
from mfjax.labelling.calculation.stability import FLAT, softest_mode

# Davidson's method can miss the highest root that it is asked for.
SPARE_STATES = 2
# In hartree. A root under this is zero but for noise, or negative.
_LEAST_EXCITATION = 1e-3
_NO_GROUND_STATE = "an excitation energy is zero, negative or imaginary, "
"so this method's ground state is no real closed shell"


def excitation_energies(solver: Any, count: int, tda: bool) -> Float[np.ndarray, " states"]:
    """The lowest `count`, in hartree, by the Tamm-Dancoff approximation or by full linear response."""
    if (available := orbital_gaps(solver).size) < count:
        raise NotConvergedError(f"the basis gives only {available} excited states")
    # The roots of full response are real only if A + B and A - B are positive. PySCF would skip the others.
    if not tda and any(softest_mode(solver, sign)[0] < FLAT for sign in (1, -1)):
        raise NotConvergedError(_NO_GROUND_STATE)
    start = starting_vectors(solver, frontier_modes(solver, count + SPARE_STATES, sign=0)[1])
    response: Any = tdscf.TDA(solver) if tda else tdscf.TDDFT(solver)
    # PySCF would drop the roots under 1e-3 and renumber the rest. For a pure functional's full response
    # the roots are squares, so that is every state under 0.86 eV.
    response.set(positive_eig_threshold=-np.inf, conv_tol=RESIDUAL_TOLERANCE, max_cycle=solver.max_cycle)
    if not isinstance(response, tdscf.rhf.TDA):  # its vectors hold the de-excitations too
        start = np.hstack([start, np.zeros_like(start)])
    response.kernel(start, nstates=len(start))
    energies = np.asarray(response.e)[:count]
    if not np.all(energies > _LEAST_EXCITATION):
        raise NotConvergedError(_NO_GROUND_STATE)
    if len(energies) < count or not np.all(response.converged[:count]):
        raise NotConvergedError(f"the excited states did not converge in {solver.max_cycle} cycles")
    return energies
