"""One geometry at one level of theory, as the arrays that a Fock build reads."""

from contextlib import nullcontext
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from pyscf import gto

from mfjax.data import Level
from mfjax.dft import integrals
from mfjax.dft.boundary.guess import minao_density
from mfjax.dft.boundary.meanfield import mean_field
from mfjax.dft.boundary.private import stored_integrals
from mfjax.dft.boundary.settings import Settings
from mfjax.dft.boundary.threads import serial_blas
from mfjax.dft.functionals.functional import Functional
from mfjax.dft.quadrature.grid import Grid, build_grid, coarse_grids
from mfjax.dft.quadrature.orbitals import Basis
from mfjax.dft.repulsion import Exact, Fitted
from mfjax.dft.shapes import Shape
from mfjax.errors import MfjaxError
from mfjax.runtime.memory import require_memory

_FLUORINE = 9


class System(eqx.Module):
    """A closed-shell molecule, ready for `fock` and `scf`. Atomic units; orbitals in PySCF's order.

    Padded orbitals and atoms come last and are zero everywhere, even in the overlap. `guess` is the
    MINAO density. `position_integrals` is ⟨i|r|j⟩ about the origin of the coordinates. The integrals
    are data, not functions of `positions`: forces come from `forces`, not from `jax.grad`.
    """

    overlap: Float[Array, "n n"]
    core: Float[Array, "n n"]
    guess: Float[Array, "n n"]
    position_integrals: Float[Array, "3 n n"]
    orbital_mask: Bool[Array, " n"]
    orbital_atoms: Int[Array, " n"]
    n_occupied: Int[Array, ""]
    nuclear_charges: Float[Array, " atoms"]
    positions: Float[Array, "atoms 3"]
    nuclear_repulsion: Float[Array, ""]
    functional: Functional
    repulsion: Fitted | Exact
    long_range: Fitted | Exact | None
    basis: Basis | None
    grid: Grid | None
    coarse_grid: Grid | None
    shape: Shape = eqx.field(static=True)
    mixed_precision: bool = eqx.field(static=True)

    @classmethod
    def from_molecule(
        cls,
        mol: gto.Mole,
        level: Level,
        *,
        shape: Shape | None = None,
        functional: Functional | None = None,
        mixed_precision: bool = False,
    ) -> "System":
        """The system whose solution is the label that `mfjax.label` computes for `level`."""
        solver = mean_field(mol, level)
        return cls.from_pyscf(solver, shape=shape, functional=functional, mixed_precision=mixed_precision)

    @classmethod
    def from_pyscf(
        cls,
        solver: Any,
        *,
        shape: Shape | None = None,
        functional: Functional | None = None,
        mixed_precision: bool = False,
    ) -> "System":
        """The molecule, functional, grid, auxiliary basis and core Hamiltonian of an RKS or RHF object.

        `shape` pads the arrays, `functional` replaces the object's, and `mixed_precision` evaluates
        orbitals on the grid in float32 where that costs under 1 µEh: for elements H to F.
        """
        settings = Settings.read(solver, functional)
        own = Shape.of_settings(settings)
        shape = shape or own
        if Shape.covering([shape, own]) != shape:
            raise MfjaxError(
                f"This molecule needs {own} and does not fit {shape}. Pad to Shape.covering(...)."
            )
        _require_memory(settings, shape)
        # BLAS threads repay their spinning only on the products of a large molecule.
        with serial_blas() if shape.n_orbitals < 200 else nullcontext():
            return _build(solver, settings, shape, mixed_precision)


def _build(solver: Any, settings: Settings, shape: Shape, mixed_precision: bool) -> System:
    mol, functional = settings.mol, settings.functional
    mixed_precision = mixed_precision and bool(mol.atom_charges().max() <= _FLUORINE)
    n, n_atoms, grid, coarse_grid, basis = shape.n_orbitals, shape.n_atoms, None, None, None
    if settings.grids is not None:
        # JAX works on the weights while PySCF computes the integrals.
        basis = integrals.build_basis(mol, shape)
        grid = build_grid(settings.grids, basis, shape.n_points, n_atoms, mixed_precision)
        coarse_grid = build_grid(coarse_grids(mol), None, shape.n_coarse_points, n_atoms, mixed_precision)

    def two_electron(exchange: bool, omega: float = 0.0) -> Fitted | Exact:
        if settings.auxiliary is None:
            return integrals.exact(mol, stored_integrals(solver), shape, exchange=exchange, omega=omega)
        return integrals.fitted(mol, settings.auxiliary, shape, exchange=exchange, omega=omega)

    with mol.with_common_origin((0, 0, 0)):
        position_integrals = mol.intor_symmetric("int1e_r")
    orbital_atoms = np.repeat(np.arange(mol.natm), np.diff(mol.aoslice_by_atom()[:, 2:])[:, 0])
    arrays = {
        "overlap": integrals.padded(_real(solver.get_ovlp(mol), "get_ovlp", mol.nao), n, n),
        "core": integrals.padded(_real(solver.get_hcore(mol), "get_hcore", mol.nao), n, n),
        "guess": integrals.padded(minao_density(mol), n, n),
        "position_integrals": integrals.padded(position_integrals, 3, n, n),
        "orbital_mask": np.arange(n) < mol.nao,
        "orbital_atoms": integrals.padded(orbital_atoms, n),
        "n_occupied": np.array(mol.nelectron // 2),
        "nuclear_charges": integrals.padded(mol.atom_charges().astype(float), n_atoms),
        "positions": integrals.padded(mol.atom_coords(), n_atoms, 3),
        "nuclear_repulsion": np.array(solver.energy_nuc(), float),
    }
    return System(
        **jax.device_put(arrays),
        functional=functional,
        repulsion=two_electron(functional.exact_exchange is not None),
        long_range=None if functional.long_range_exchange is None else two_electron(True, functional.omega),
        basis=basis,
        grid=grid,
        coarse_grid=coarse_grid,
        shape=shape,
        mixed_precision=mixed_precision,
    )


def _real(matrix: Any, source: str, n: int) -> np.ndarray:
    matrix = np.asarray(matrix)
    if matrix.shape != (n, n) or np.iscomplexobj(matrix) or not np.allclose(matrix, matrix.T):
        raise MfjaxError(f"{source} must give a real, finite, symmetric {n} by {n} matrix. Correct it.")
    return matrix.astype(float)


def _require_memory(settings: Settings, shape: Shape) -> None:
    """Refuse a system whose integrals, with the work space of a gradient, would not fit."""
    functional = settings.functional
    n_exchange = (functional.exact_exchange is not None) + (functional.long_range_exchange is not None)
    if settings.auxiliary is None:
        words = (2.5 + n_exchange) * shape.n_pairs**2
        remedy = "Choose a level with density fitting, which grows as the size cubed and not to the fourth."
    else:
        stored = (1 + (functional.long_range_exchange is not None)) * shape.n_pairs + 4 * shape.n_auxiliary
        words = shape.n_auxiliary * (stored + n_exchange * shape.n_orbitals * shape.n_occupied)
        remedy = "Choose a smaller molecule or basis, or a machine with more memory."
    words += 30 * shape.n_points + 100 * shape.n_orbitals**2
    require_memory(8 * words, f"A system of {shape.n_orbitals} orbitals", remedy)
