"""Whether a basis was made for a core potential, and for which.

Without its potential, PySCF would put the core electrons into valence orbitals and say nothing.
"""

import re
import threading
import warnings
from collections.abc import Generator
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np
from pyscf import gto, scf
from pyscf.lib.exceptions import BasisNotFoundError

from mfjax.dft.boundary.private import core_atoms
from mfjax.names import name_key

# The share of a 1s electron's energy that an all-electron basis recovers at the least.
LEAST_SHARE = 0.96
# A relativistic contraction recovers less, but only a basis for the nucleus has an exponent of so many Z².
_STEEP = 50
_HELIUM, _CARBON = 2, 6
# Variants that share the potentials of a plainer name: aug-cc-pwCVDZ-PP those of cc-pVDZ-PP.
_FILED_UNDER = re.compile(r"^(?:aug)?(ccp)(?:wc)?(?=v.zpp)|^(def2)m(?=tzvp)|^ma(def2)")
_FILTERS_LOCK = threading.Lock()


def core_fault(mol: gto.Mole) -> str | None:
    """Why the basis of `mol` cannot describe all its electrons, if so."""
    atoms = {mol.atom_symbol(atom): atom for atom in range(mol.natm) if mol.atom_charge(atom)}
    covered = core_atoms(mol) if mol.has_ecp() else ()
    for label, atom in atoms.items():
        if atom in covered:
            continue
        symbol, number = mol.atom_pure_symbol(atom), int(mol.atom_charge(atom))
        given = mol.basis
        if isinstance(given, dict):
            given = given.get(label, given.get(symbol, given.get("default")))
        named = isinstance(given, str)
        if _lacks_core_by_name(given, number) if named else _lacks_core(mol, atom):
            return (
                f"{given if named else 'This basis'} has no functions for the core of {symbol}: it was made "
                "for a core potential (ECP). Choose another basis, or give PySCF's molecule that ecp=."
            )
    return None


def has_element(basis: str, number: int) -> bool:
    return _lone_atom(basis, number) is not None


@contextmanager
def _quiet() -> Generator[None, None, None]:
    # PySCF advises installing another package before it raises. Warning filters are shared by all threads.
    with _FILTERS_LOCK, warnings.catch_warnings(action="ignore"):
        yield


@cache
def _lone_atom(basis: str, number: int) -> gto.Mole | None:
    # An assertion is how PySCF refuses a truncation, name@3s2p, to more shells than there are.
    with _quiet(), suppress(BasisNotFoundError, KeyError, OSError, AssertionError):
        return gto.M(atom=[(number, (0, 0, 0))], basis=basis, spin=None, verbose=0)
    return None


def _contracted(basis: str) -> str:
    """Uncontracted, a valence basis can come close to the 1s shell, so the basis that it came from counts."""
    return basis.lower().removeprefix("unc").lstrip("-_ ").partition("@")[0]


@cache
def potential_for(basis: str, number: int) -> str | None:
    """The name of the core potential that `basis` was made for on this element, if PySCF has it."""
    basis = _contracted(basis)
    # PySCF files a family's potentials under the start of its names, as ccecp for ccecp-cc-pvdz.
    families = sorted(filter(name_key(basis).startswith, gto.basis.ALIAS), key=len, reverse=True)
    for family in (basis, _FILED_UNDER.sub(r"\1\2\3", name_key(basis)), *families):
        with _quiet(), suppress(RuntimeError, OSError, TypeError):  # what PySCF raises for no ECP file
            if gto.basis.load_ecp(family, gto.ELEMENTS[number]):
                return family
    return None


@cache
def _lacks_core_by_name(basis: str, number: int) -> bool:
    if potential_for(basis, number):
        return True
    basis = _contracted(basis)
    # The potentials of H to Be may keep every electron and only soften the nucleus, which the functions
    # hardly show. Their family's carbon does.
    atoms = _lone_atom(basis, number), _lone_atom(basis, max(number, _CARBON))
    return any(atom is not None and _lacks_core(atom, 0) for atom in atoms)


def _lacks_core(mol: gto.Mole, atom: int) -> bool:
    """Whether the atom's functions are too wide for the state of energy -Z²/2 around its bare nucleus."""
    number = int(mol.atom_charge(atom))
    first, last = mol.aoslice_by_atom()[atom, :2]
    steepest = max((mol.bas_exp(shell).max() for shell in range(first, last)), default=np.inf)
    if number <= _HELIUM or steepest > _STEEP * number**2:
        return False
    own = (first, last, first, last)
    overlap, kinetic = (mol.intor(name, shls_slice=own) for name in ("int1e_ovlp", "int1e_kin"))
    with mol.with_rinv_origin(mol.atom_coord(atom)):
        hamiltonian = kinetic - number * mol.intor("int1e_rinv", shls_slice=own)
    x = scf.addons.canonical_orth_(overlap)
    return bool(np.linalg.eigvalsh(x.T @ hamiltonian @ x)[0] > -LEAST_SHARE * number**2 / 2)
