"""What a PySCF mean-field object asks for, and the refusal of what cannot be honoured."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from jaxtyping import Int
from pyscf import df, gto, scf
from pyscf.dft import libxc, numint
from pyscf.lib.exceptions import BasisNotFoundError

from mfjax.dft.boundary import private
from mfjax.dft.boundary.cores import core_fault
from mfjax.dft.functionals.functional import Functional
from mfjax.dft.quadrature.grid import private_grids
from mfjax.errors import MfjaxError
from mfjax.runtime.precision import require_precision

# An object that takes one of these methods from anywhere else is not plain Kohn-Sham theory.
_PHYSICS = ("get_veff", "get_jk", "get_j", "get_k", "get_fock", "get_occ", "energy_elec", "energy_tot")
_ONE_ELECTRON = ("get_hcore", "get_ovlp", "energy_nuc")
_PLAIN_MODULES = (
    "pyscf.scf.hf",
    "pyscf.scf.hf_symm",
    "pyscf.dft.rks",
    "pyscf.dft.rks_symm",
    "pyscf.scf.uhf",
    "pyscf.scf.uhf_symm",
    "pyscf.dft.uks",
    "pyscf.dft.uks_symm",
    "pyscf.df.df_jk",
)
MIN_DISTANCE = 1e-5  # Bohr


@dataclass(frozen=True)
class Settings:
    """`grids` is None without a semilocal term, and `auxiliary` is None for exact integrals.

    `n_occupied` counts pairs of electrons or, in an unrestricted calculation, those of each spin.
    """

    mol: gto.Mole
    functional: Functional
    grids: Any
    auxiliary: gto.Mole | None
    n_occupied: Int[np.ndarray, "*spin"]

    @classmethod
    def read(cls, solver: Any, functional: Functional | None = None) -> "Settings":
        """Read an RKS, UKS, RHF or UHF object without changing it. `functional` replaces its own."""
        require_precision("mfjax.dft")
        if not isinstance(solver, scf.hf.SCF):
            raise MfjaxError(f"A {type(solver).__name__} is no mean-field object. Pass PySCF's RKS or UKS.")
        _check_molecule(solver.mol)
        _check_solver(solver)
        kohn_sham = hasattr(solver, "xc")
        if functional is None:
            functional = _functional(solver) if kohn_sham else Functional.named("hf", disp=solver.disp)
        elif setting := next((name for name in ("disp", "nlc") if getattr(solver, name, None)), None):
            raise MfjaxError(f"Your own functional replaces the object's {setting} too. Unset it.")
        if functional.family != "hf" and not kohn_sham:
            raise MfjaxError("Hartree-Fock has no grid to integrate this functional on. Start from RKS.")
        grids = None if functional.family == "hf" else private_grids(vars(solver)["grids"], solver.mol)
        n_occupied = np.array(solver.nelec if isinstance(solver, scf.uhf.UHF) else solver.mol.nelectron // 2)
        if not 0 < n_occupied.max() <= solver.mol.nao:
            raise MfjaxError(
                f"{solver.mol.nao} orbitals cannot hold {solver.mol.nelectron} electrons. "
                "Check the charge, spin and basis."
            )
        return cls(solver.mol, functional, grids, _auxiliary(solver, functional), n_occupied)


def has_replaced_integrals(solver: Any) -> bool:
    """Whether a user has put a Hamiltonian of their own on the object, which no gradient follows."""
    if (stored := private.stored_integrals(solver)) is not None:
        first = solver.mol.intor("int2e", shls_slice=(0, 1) * 4)
        if not np.isclose(stored.flat[0], first.flat[0]):
            return True
    return any(name in vars(solver) for name in _ONE_ELECTRON)


def has_own_integrals(solver: Any) -> bool:
    """Whether the object's Hamiltonian is in any way not the usual one, as with X2C or point charges."""
    if has_replaced_integrals(solver) or solver.mol.nucmod:
        return True
    return any(getattr(solver, name).__module__ not in _PLAIN_MODULES for name in _ONE_ELECTRON)


def _check_molecule(mol: Any) -> None:
    if hasattr(mol, "lattice_vectors"):
        raise MfjaxError("Periodic cells are not supported. Pass a molecule.")
    if mol.pseudo:
        raise MfjaxError(
            "The pseudopotentials of periodic programs are not supported. Use ecp=, not pseudo=."
        )
    if mol.cart:
        raise MfjaxError("Cartesian bases are not supported. Build the molecule with cart=False.")
    if mol.omega:
        raise MfjaxError("A molecule with an attenuated Coulomb operator is not supported. Unset mol.omega.")
    if not np.isfinite(mol.atom_coords()).all():
        raise MfjaxError("The molecule has coordinates that are not finite. Check its geometry.")
    close = np.argwhere(np.triu(gto.inter_distance(mol) < MIN_DISTANCE, 1))
    if len(close):
        raise MfjaxError(f"Atoms {close[0, 0]} and {close[0, 1]} are in the same place. Remove one.")
    if fault := core_fault(mol):
        raise MfjaxError(fault)


def _check_solver(solver: Any) -> None:
    restricted = isinstance(solver, scf.hf.RHF) and not isinstance(solver, scf.rohf.ROHF)
    if not (isinstance(solver, scf.uhf.UHF) or (restricted and not solver.mol.spin)):
        raise MfjaxError(
            f"A {type(solver).__name__} with spin={solver.mol.spin} is not supported. "
            "Use RKS or RHF for a closed shell, and UKS or UHF for an open one."
        )
    for name in _PHYSICS:
        if name in vars(solver) or getattr(solver, name).__module__ not in _PLAIN_MODULES:
            raise MfjaxError(
                f"This {type(solver).__name__} has its own {name}, as solvent models and smearing do, "
                "and that is not supported. Use a plain RKS or UKS; only get_hcore may be replaced."
            )
    for name in ("gcp", "irrep_nelec"):
        if getattr(solver, name, None):
            raise MfjaxError(f"The setting {name}={getattr(solver, name)!r} is not supported. Unset it.")


def _functional(solver: Any) -> Functional:
    integrator = private.integrator(solver)
    if (
        type(integrator) is not numint.NumInt
        or integrator.libxc is not libxc
        or "eval_xc" in vars(integrator)
    ):
        raise MfjaxError(
            "A functional defined in Python, or outside libxc, cannot be read from PySCF. "
            "Write it in JAX and pass it as functional=dft.Functional(...)."
        )
    return Functional.named(solver.xc, omega=solver.omega, disp=solver.disp, nlc=solver.nlc)


def _auxiliary(solver: Any, functional: Functional) -> gto.Mole | None:
    fitting, mol = getattr(solver, "with_df", None), solver.mol
    if not fitting:
        return None
    if type(fitting) is not df.DF or (functional.is_hybrid and solver.only_dfj):
        raise MfjaxError(
            "Fitting J alone (only_dfj) and seminumerical exchange are not supported. Use density_fit()."
        )
    name = fitting.auxbasis
    if isinstance(name, str) and name != "autoaux":
        name = {symbol: _load(name, symbol) for symbol in map(mol.atom_symbol, range(mol.natm))}
    return df.make_auxmol(mol, name)


@cache
def _load(name: str, symbol: str) -> list:
    try:
        return gto.format_basis({symbol: name})[symbol]
    except (BasisNotFoundError, KeyError, OSError) as error:
        raise MfjaxError(f"PySCF has no auxiliary basis {name!r} for {symbol}. Choose another.") from error
