"""Grimme's D3 and D4 corrections, from their own libraries by way of PySCF."""

from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
from pyscf import gto, scf
from pyscf.scf.dispersion import DISP_VERSIONS, get_dispersion, parse_disp

from mfjax.errors import MfjaxError
from mfjax.names import name_key

# PySCF has both parts of the first, but no name for their sum. What it means by the second is due to change.
_SPELLED_OUT = {
    "wb97xd3": ("hyb_gga_xc_wb97x_d3", "d3zero:wb97x"),
    "wb97xd4": ("wb97x", "d4:wb97x-2008"),
}


def pyscf_spelling(name: str) -> tuple[str, str | None]:
    """PySCF's `xc` and `disp` for a name."""
    name = name.lower().replace("ω", "w").replace("-d3(bj)", "-d3bj").replace("-d3(0)", "-d3zero")
    return _SPELLED_OUT.get(name_key(name), (name, None))


def correction_of(xc: str, disp: str | None = None) -> str | None:
    """The correction that PySCF would add, as "version:parameters", such as "d3bj:b3lyp"."""
    method, version, three_body = parse_disp(xc, disp)
    if version is None:
        return None
    if version not in DISP_VERSIONS:
        raise MfjaxError(
            f"{disp or xc!r} names no dispersion correction, or not its damping. "
            f"Write one of {', '.join(DISP_VERSIONS)}."
        )
    if not find_spec("pyscf.dispersion"):
        raise MfjaxError(f"{xc} needs a dispersion correction. Install mfjax's extra `dispersion`.")
    return f"{version}{'atm' if three_body else '2b'}:{method}"


def dispersion_energy(mol: gto.Mole, correction: str, order: int = 0) -> np.ndarray:
    """The energy, or its derivative of first or second order with one axis of 3 × atoms for each."""
    from pyscf import grad, hessian  # slow to import

    solver = SimpleNamespace(base=scf.hf.SCF(mol))
    try:
        if order == 0:
            return np.asarray(get_dispersion(solver.base, correction), float)
        if order == 1:
            return grad.dispersion.get_dispersion(solver, correction).ravel()
        return hessian.dispersion.get_dispersion(solver, correction).swapaxes(1, 2).reshape(3 * mol.natm, -1)
    except RuntimeError as error:
        raise MfjaxError(
            f"The dispersion correction {correction} failed: {error}. Choose another."
        ) from error
