"""All that mfjax reads of PySCF's private attributes. A new release of PySCF may need a change here."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pyscf import gto


def stored_integrals(solver: Any) -> np.ndarray | None:
    """The two-electron integrals that a mean-field object holds: a user's own, or those of its last run."""
    return solver._eri


def integrator(solver: Any) -> Any:
    """The `NumInt` by which a Kohn-Sham object evaluates its functional."""
    return solver._numint


def shells(mol: Any, label: str) -> tuple[list | None, list | None]:
    """The basis and the core potential of the atoms called `label`, such as "H", "H1" or "GHOST-H"."""
    element = "".join(filter(str.isalpha, label))
    functions = (mol._basis.get(name) for name in (label, element, label.rpartition("-")[2]))
    return next(filter(None, functions), None), mol._ecp.get(label, mol._ecp.get(element))


def core_atoms(mol: Any) -> set[int]:
    """The atoms that have a core potential, which need not replace any electron."""
    return set(mol._ecpbas[:, gto.ATOM_OF].tolist())


def repeated(mol: Any, name: str) -> Callable[[tuple], np.ndarray]:
    """`mol.intor(name, shls_slice=...)`, without preparing the whole molecule again in each call."""
    tables = mol._atm, mol._bas, mol._env
    prepared = gto.moleintor.make_cintopt(*tables, f"{name}_sph")
    return lambda shells: gto.moleintor.getints(f"{name}_sph", *tables, shls_slice=shells, cintopt=prepared)
