"""Grimme's D3 and D4 corrections, from their own libraries by way of PySCF."""

from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
from pyscf import gto, scf
from pyscf.scf.dispersion import DISP_VERSIONS, get_dispersion, parse_disp

from mfjax.errors import MfjaxError
from mfjax.names import name_key


def pyscf_spelling(name: str) -> tuple[str, str | None]:
    """PySCF's `xc` and `disp` for a name. It has both parts of ωB97X-D3, but no name for their sum."""
    name = name.lower().replace("ω", "w").replace("-d3(bj)", "-d3bj").replace("-d3(0)", "-d3zero")
    return ("hyb_gga_xc_wb97x_d3", "d3zero:wb97x") if name_key(name) == "wb97xd3" else (name, None)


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
        return np.hstack(np.hstack(hessian.dispersion.get_dispersion(solver, correction)))
    except RuntimeError as error:
        raise MfjaxError(
            f"The dispersion correction {correction} failed: {error}. Choose another."
        ) from error
