"""PySCF molecules and mean-field objects for a frame and a level of theory."""

import warnings
from functools import cache
from typing import Any

from pyscf import dft, gto, scf
from pyscf.lib.exceptions import BasisNotFoundError

from mfjax.data import Dataset, Level
from mfjax.errors import MfjaxError


def molecule(data: Dataset, row: int, basis: str) -> gto.Mole:
    """One closed-shell frame as a silent PySCF molecule."""
    numbers, positions = data.frame(row)
    charge = int(data.charges[row])
    if data.spins[row] or (numbers.sum() - charge) % 2:
        raise MfjaxError(
            f"Frame {data.ids[row]} is open-shell, and only closed shells are supported. "
            "Remove it or, if it is an ion, give its charge with a charge= key."
        )
    atoms = list(zip(numbers.tolist(), positions.tolist(), strict=True))
    try:
        # PySCF advises installing another package before it raises.
        with warnings.catch_warnings(action="ignore"):
            mol = gto.M(atom=atoms, basis=basis, charge=charge, unit="angstrom", verbose=0)
    except (BasisNotFoundError, KeyError, OSError) as error:
        raise MfjaxError(
            f"PySCF has no basis {basis!r} for the elements of frame {data.ids[row]}. Choose another basis."
        ) from error
    for symbol in dict.fromkeys(mol.elements):
        if _needs_core_potential(basis, symbol):
            raise MfjaxError(
                f"{basis} describes {symbol} in frame {data.ids[row]} with a core potential (ECP), "
                "which is not supported. Choose an all-electron basis."
            )
    return mol


@cache
def _needs_core_potential(basis: str, symbol: str) -> bool:
    """Without its potential, PySCF would put the core electrons into valence orbitals and say nothing."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return bool(gto.basis.load_ecp(basis, symbol))
    except (RuntimeError, OSError, TypeError):  # what PySCF raises for a basis that has no ECP file
        return False


def mean_field(mol: gto.Mole, level: Level) -> Any:
    """The RKS or RHF object that defines `level`, not yet run. Correlated methods get their RHF reference."""
    if level.grid_level is None:
        solver: Any = scf.RHF(mol)
    else:
        solver = dft.RKS(mol, xc=level.method)
        solver.grids.level = level.grid_level
    solver.chkfile = None
    return solver if level.auxbasis is None else solver.density_fit(auxbasis=level.auxbasis)
