"""Forces on the nuclei from a Hamiltonian, by JAX or by PySCF."""

import copy
from collections import Counter
from contextlib import suppress
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from mfjax.dft.boundary.meanfield import fill_orbitals
from mfjax.dft.boundary.settings import Settings, has_own_integrals, has_replaced_integrals
from mfjax.dft.kohn_sham import lagrangian, matrix_of
from mfjax.dft.shapes import Shape
from mfjax.dft.system import System, at_positions
from mfjax.errors import MfjaxError
from mfjax.runtime.precision import is_float32

# Grid points × orbitals, summed over the calls for one shape, in which PySCF loses a compilation's time.
WORK_PER_COMPILATION = 1e8
_work: Counter[Shape] = Counter()


def forces(system: System | Any, h: ArrayLike) -> Float[Array | np.ndarray, "atoms 3"]:
    """Forces on the nuclei in Eh/Bohr from the orbitals of `h`, for a `System` or a PySCF mean-field object.

    For a self-consistent `h` they are the exact derivative of the energy, with the grid and the auxiliary
    basis moving too. Otherwise their error is linear in that of `h`. With a system the function is pure.
    An object is left to PySCF until molecules of its shape have come often enough to repay a compilation.
    """
    if isinstance(system, System):
        system.check_movable()
        return _of_system(system, h)
    solver, settings = system, Settings.read(system)
    if has_replaced_integrals(solver):
        raise MfjaxError(
            "Forces need the derivative of a replaced get_hcore, get_ovlp, energy_nuc or _eri. Restore it."
        )
    shape, h = Shape.of_settings(settings), np.asarray(h)
    wanted = (*settings.n_occupied.shape, shape.n_orbitals, shape.n_orbitals)
    if h.shape != wanted or np.iscomplexobj(h):
        raise MfjaxError(f"A Hamiltonian of shape {h.shape} does not fit. Give a real one of shape {wanted}.")
    if not np.isfinite(h).all():
        raise MfjaxError("The Hamiltonian is not finite, so it has no forces. Check where it came from.")
    if not (has_own_integrals(solver) or is_float32()) and repays_compilation(shape):
        with suppress(MfjaxError):  # a grid that JAX cannot move, or too little memory
            return np.array(forces(System.from_pyscf(solver), h))
    return forces_by_pyscf(solver, (h + h.mT) / 2)


def repays_compilation(shape: Shape) -> bool:
    """Count one more gradient of this shape, and say whether JAX should compute it."""
    _work[shape] += shape.n_points * shape.n_orbitals
    return _work[shape] >= WORK_PER_COMPILATION


@jax.jit
def _of_system(system: System, h: ArrayLike) -> Float[Array, "atoms 3"]:
    energy = lagrangian(system, matrix_of(system, h))
    return -jax.grad(lambda positions: energy(at_positions(system, positions, recompute=False)))(
        system.positions
    )


def forces_by_pyscf(solver: Any, h: np.ndarray) -> Float[np.ndarray, "atoms 3"]:
    solver = solver.copy()
    if hasattr(solver, "grids"):
        solver.grids = copy.copy(solver.grids)  # PySCF would build the caller's
    moving_grid = hasattr(solver, "grids") and _follows_its_recipe(solver.grids)
    gradients = fill_orbitals(solver, h).nuc_grad_method()
    if moving_grid:
        gradients.grid_response = True
    return -gradients.kernel()


def _follows_its_recipe(grids: Any) -> bool:
    """Whether the grid moves with the atoms, though PySCF may have pruned it. A user's own points do not."""
    return grids.coords is None or bool(np.isin(grids.weights, copy.copy(grids).build().weights).all())
