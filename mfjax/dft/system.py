"""One geometry at one level of theory, as the arrays that a Fock build reads."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int
from pyscf import gto

from mfjax.data import Level
from mfjax.dft import integrals
from mfjax.dft.boundary.atoms import Molecules, encode
from mfjax.dft.boundary.meanfield import mean_field
from mfjax.dft.boundary.private import stored_integrals
from mfjax.dft.boundary.settings import Settings, has_own_integrals
from mfjax.dft.functionals.functional import Functional
from mfjax.dft.integrals import Integrals, Plan, padded
from mfjax.dft.motion.following import computed, following
from mfjax.dft.motion.guards import UNMOVABLE, Result, guarded, judge_system
from mfjax.dft.motion.pieces import orbital_atoms
from mfjax.dft.motion.seal import Seal
from mfjax.dft.quadrature.grid import Grid, build_grid, coarse_grids
from mfjax.dft.quadrature.orbitals import Basis, squared_distances
from mfjax.dft.repulsion import Exact, Fitted
from mfjax.dft.shapes import Shape
from mfjax.errors import MfjaxError
from mfjax.runtime.blas import serial_blas
from mfjax.runtime.memory import require_memory
from mfjax.runtime.precision import is_float32, require_precision
from mfjax.runtime.tracing import is_traced

_FLUORINE = 9


class System(eqx.Module):
    """A molecule, ready for `fock` and `scf`. Atomic units; orbitals in PySCF's order.

    Padded orbitals and atoms come last and are zero everywhere, even in the overlap. `guess` is the
    MINAO density. `position_integrals` is ⟨i|r|j⟩ about the origin of the coordinates. `nuclear_charges`
    leave out the electrons of core potentials. In an unrestricted system, `guess` and `n_occupied` have
    an axis for α and β. To move the atoms, or to differentiate in their positions, use `at`.
    """

    overlap: Float[Array, "n n"]
    core: Float[Array, "n n"]
    guess: Float[Array, "*spin n n"]
    position_integrals: Float[Array, "3 n n"]
    orbital_mask: Bool[Array, " n"]
    orbital_atoms: Int[Array, " n"]
    n_occupied: Int[Array, "*spin"]
    nuclear_charges: Float[Array, " atoms"]
    positions: Float[Array, "atoms 3"]
    nuclear_repulsion: Float[Array, ""]
    dispersion: Float[Array, ""] | None
    functional: Functional
    repulsion: Fitted | Exact
    long_range: Fitted | Exact | None
    basis: Basis | None
    grid: Grid | None
    coarse_grid: Grid | None
    atoms: Int[Array, " atoms_and_charge"]  # from which the host builds the molecule again
    seal: Seal  # by which `at` knows that it replaces nothing of the user's
    plan: Plan = eqx.field(static=True)
    mixed_precision: bool = eqx.field(static=True)

    @property
    def shape(self) -> Shape:
        return self.plan.shape

    def at(self, positions: ArrayLike) -> "System":
        """The same system at other positions, in bohr, with its grid and auxiliary basis moved along.

        It has two derivatives in `positions`, in either mode. PySCF computes the integrals and their
        derivatives through a host callback. Apply a field, or replace an array, afterwards and not before:
        such a system is refused, or gives NaN where it is traced.
        """
        require_precision("mfjax.dft")
        positions = jnp.asarray(positions, float)
        if positions.shape != self.positions.shape:
            raise MfjaxError(
                f"Positions of shape {positions.shape} do not fit a system of shape {self.positions.shape}. "
                "Give x, y and z for every atom, padding included."
            )
        self.check_movable()
        return _moved(self, positions)

    def check_movable(self) -> None:
        if self.grid is not None and self.grid.cells is None:
            raise MfjaxError(
                "`at` moves only grids with Becke's cells, PySCF's default, and not points or weights of "
                "your own. Use such a grid, or `dft.forces` with the PySCF object."
            )
        fields = vars(self) | {"functional": None}
        if not is_traced(fields) and not jax.tree.map(np.asarray, self.seal).holds(fields, np):
            raise MfjaxError(UNMOVABLE)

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
        """The molecule, functional, grid, auxiliary basis and core Hamiltonian of an RKS, UKS, RHF or UHF.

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
    mixed_precision = mixed_precision and bool(mol.atom_charges().max() <= _FLUORINE) and not mol.has_ecp()
    n, n_atoms, grid, coarse_grid, basis = shape.n_orbitals, shape.n_atoms, None, None, None
    if settings.grids is not None:
        # JAX works on the weights while PySCF computes the integrals.
        basis = integrals.build_basis(mol, shape)
        grid = build_grid(settings.grids, basis, shape.n_points, n_atoms, mixed_precision)
        coarse_grid = build_grid(coarse_grids(mol), None, shape.n_coarse_points, n_atoms, mixed_precision)

    plan = Plan(
        shape,
        exchange=functional.exact_exchange is not None,
        omega=0.0 if functional.long_range_exchange is None else float(functional.omega),
        whitened=is_float32(),  # applied afterwards, the whitening would magnify the integrals' rounding
        dispersion=functional.dispersion,
    )
    molecules = Molecules(mol, settings.auxiliary)
    overlap, core = (_real(getattr(solver, name)(mol), name, mol.nao) for name in ("get_ovlp", "get_hcore"))
    arrays = integrals.compute(molecules, plan, overlap, core, stored_integrals(solver))._asdict() | {
        "orbital_mask": np.arange(n) < mol.nao,
        "orbital_atoms": padded(orbital_atoms(mol), n),
        "n_occupied": np.full(2, settings.n_occupied) if shape.n_spins == 2 else settings.n_occupied,
        "nuclear_charges": padded(mol.atom_charges().astype(float), n_atoms),
        "positions": padded(mol.atom_coords(), n_atoms, 3),
        "nuclear_repulsion": np.array(solver.energy_nuc(), float),
        "atoms": encode(molecules, n_atoms),
    }
    seal = Seal.of(arrays | {"basis": basis, "grid": grid}, np)
    arrays["seal"] = seal._replace(bits=~seal.bits) if has_own_integrals(solver) else seal
    return System(
        **jax.device_put(arrays, may_alias=True),
        functional=functional,
        basis=basis,
        grid=grid,
        coarse_grid=coarse_grid,
        plan=plan,
        mixed_precision=mixed_precision,
    )


def whole(system: System, result: Result, **replaced: Any) -> Result:
    """`result`, whose derivative is refused if it would miss how the integrals change."""
    groups = () if system.basis is None else system.basis.shells
    constants = (
        system.nuclear_charges,
        system.basis and system.basis.exponents,
        [g.coefficients for g in groups],
    )
    geometry = system.positions, system.basis and system.basis.centres, [g.centres for g in groups]
    return guarded(
        judge_system,
        result,
        constants=constants,
        geometry=(constants, geometry),
        seal=system.seal.sums,
        **replaced,
    )


@jax.jit
def _moved(system: System, positions: Float[Array, "atoms 3"]) -> System:
    return at_positions(system, positions, recompute=True)


def at_positions(system: System, positions: Float[Array, "atoms 3"], *, recompute: bool) -> System:
    """`system.at(positions)`. Without `recompute`, the positions are the system's own but for derivatives."""
    old = lax.stop_gradient(system)
    intact = old.seal.holds(vars(old), jnp)
    positions = jnp.where((old.atoms[:-1] > 0)[:, None], positions, 0) * jnp.where(intact, 1, jnp.nan)
    plan = old.plan._replace(omega=0.0) if old.long_range is None else old.plan
    values = Integrals(*(getattr(old, name) for name in Integrals._fields))
    values = computed(plan, values, old.atoms, positions) if recompute else values
    arrays = following(plan, values, old.atoms, positions, old.orbital_atoms)._asdict()
    replaced = [getattr(system, name) for name in (*arrays, "nuclear_repulsion") if name != "guess"]
    arrays["core"] = whole(system, arrays["core"], integrals=(replaced, system.grid and system.grid.weights))

    products = jnp.triu(jnp.outer(old.nuclear_charges, old.nuclear_charges), 1)
    squares = jnp.where(products > 0, squared_distances(tuple(positions.T), tuple(positions.T)), 1)
    arrays |= {"positions": positions, "nuclear_repulsion": (products * lax.rsqrt(squares)).sum()}
    arrays["basis"] = basis = old.basis and old.basis.at(positions, old.orbital_atoms)
    arrays["grid"] = old.grid and old.grid.moved(old.positions, positions, basis)
    return replace(
        old,
        **arrays,
        seal=Seal.of(vars(old) | arrays, jnp),
        functional=system.functional,
        # It leaves no trace in a solution.
        coarse_grid=old.coarse_grid
        and old.coarse_grid.moved(old.positions, lax.stop_gradient(positions), None),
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
        words = shape.n_auxiliary * (
            stored + n_exchange * shape.n_spins * shape.n_orbitals * shape.n_occupied
        )
        remedy = "Choose a smaller molecule or basis, or a machine with more memory."
    words += 30 * shape.n_points + 100 * shape.n_orbitals**2
    require_memory(8 * words, f"A system of {shape.n_orbitals} orbitals", remedy)
