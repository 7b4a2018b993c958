"""PySCF molecules and mean-field objects for a frame and a level of theory."""

import threading
import warnings
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from jaxtyping import Float
from pyscf import dft, gto, scf
from pyscf.data.elements import ELEMENTS
from pyscf.lib.exceptions import BasisNotFoundError

from mfjax.data import Dataset, Level
from mfjax.data.units import unit_factor
from mfjax.errors import MfjaxError

_FILTERS_LOCK = threading.Lock()


def molecule(data: Dataset, row: int, basis: str) -> gto.Mole:
    """One closed-shell frame as a silent PySCF molecule."""
    numbers, positions = data.frame(row)
    charge = int(data.charges[row])
    if data.spins[row] or (numbers.sum() - charge) % 2:
        raise MfjaxError(
            f"Frame {data.ids[row]} is open-shell, and only closed shells are supported. "
            "Remove it or, if it is an ion, give its charge with a charge= key."
        )
    for number in dict.fromkeys(numbers.tolist()):
        if fault := _basis_fault(basis, ELEMENTS[number]):
            raise MfjaxError(f"Frame {data.ids[row]}: {fault}")
    atoms = list(zip(numbers.tolist(), positions.tolist(), strict=True))
    return gto.M(atom=atoms, basis=basis, charge=charge, unit="angstrom", verbose=0)


@cache
def _basis_fault(basis: str, symbol: str) -> str | None:
    """Why `basis` cannot describe an element, if so."""
    # PySCF advises installing another package before it raises. Warning filters are shared by all threads.
    with _FILTERS_LOCK, warnings.catch_warnings(action="ignore"):
        try:
            gto.format_basis({symbol: basis})
        except (BasisNotFoundError, KeyError, OSError):
            return f"PySCF has no basis {basis!r} for {symbol}. Choose another basis."
        # Without its potential, PySCF would put the core electrons into valence orbitals and say nothing.
        with suppress(RuntimeError, OSError, TypeError):  # what PySCF raises for a basis that has no ECP file
            if gto.basis.load_ecp(basis, symbol):
                return (
                    f"{basis} describes {symbol} with a core potential (ECP), which is not supported. "
                    "Choose an all-electron basis."
                )
    return None


def mean_field(mol: gto.Mole, level: Level) -> Any:
    """The RKS or RHF object that defines `level`, not yet run. Correlated methods get their RHF reference."""
    if level.grid_level is None:
        solver: Any = scf.RHF(mol)
    else:
        solver = dft.RKS(mol, xc=level.method)
        solver.grids.level = level.grid_level
    solver.chkfile = None
    return solver if level.auxbasis is None else solver.density_fit(auxbasis=level.auxbasis)


def dipoles(mol: gto.Mole, density: Float[np.ndarray, "orbitals orbitals"]) -> Float[np.ndarray, "2 3"]:
    """The nuclei's and the electrons', in debye. Each is charged, so the origin is the centre of mass."""
    positions = mol.atom_coords()
    centre = np.average(positions, axis=0, weights=mol.atom_mass_list(isotope_avg=True))
    with mol.with_common_origin(centre):
        electrons = np.einsum("xij,ij->x", mol.intor_symmetric("int1e_r"), density)
    return unit_factor("e*bohr", "debye") * np.array([mol.atom_charges() @ (positions - centre), -electrons])
