"""What to compute: levels with their counts, checked before any job starts."""

import warnings
from collections.abc import Sequence
from importlib.util import find_spec

from pyscf.dft import libxc
from pyscf.lib.exceptions import BasisNotFoundError
from pyscf.scf.dispersion import parse_dft

from mfjax.data import Dataset, Level
from mfjax.data.levels import CORRELATED_METHODS, find_name
from mfjax.dft.meanfield import molecule
from mfjax.errors import MfjaxError
from mfjax.labelling.properties import ENERGY, Property


def parse_requests(
    data: Dataset, requests: Sequence[str], grid_level: int | None, auxbasis: str | None
) -> dict[Level, int]:
    """The number of frames to label at each level, from `method/basis[:COUNT]`."""
    counts: dict[Level, int] = {}
    for request in requests:
        name, colon, count = request.partition(":")
        if colon and not (count.strip().isdecimal() and 1 <= int(count) <= len(data)):
            raise MfjaxError(
                f"The count in {request!r} must be a whole number from 1 to the {len(data)} frames."
            )
        level = Level.parse(name, grid_level=grid_level, auxbasis=auxbasis)
        if find_name(level.name, [other.name for other in counts]) is not None:
            raise MfjaxError(f"The level {level.name} is listed twice. List it once.")
        known = data.level(level.name)
        counts[known if known and known.matches(level) else level] = int(count) if colon else len(data)
    if not counts:
        raise MfjaxError("Name at least one level, such as pbe/def2-svp.")
    return counts


def check_request(data: Dataset, level: Level, properties: Sequence[Property]) -> None:
    """Refuse now what would make the jobs for the frames in `data` fail one after another."""
    if level.method in CORRELATED_METHODS:
        if beyond := [wanted.name for wanted in properties if wanted != ENERGY]:
            raise MfjaxError(f"{level.name} gives energies only. Ask for {beyond[0]} at an HF or DFT level.")
    else:
        try:
            functional, _, dispersion = parse_dft(level.method)
            libxc.parse_xc(functional)
        except (KeyError, ValueError, NotImplementedError) as error:
            raise MfjaxError(
                f"{level.method!r} is not a method. "
                "Choose hf, mp2, ccsd, ccsd(t) or a functional that PySCF knows."
            ) from error
        if dispersion and not find_spec("pyscf.dispersion"):
            raise MfjaxError(f"{level.method} needs a dispersion correction. Install pyscf-dispersion.")
    for row in sorted(data.kinds()[0].tolist()):
        mol = molecule(data, row, level.basis)
        try:
            with warnings.catch_warnings(action="ignore"):
                if level.auxbasis is not None:
                    mol.format_basis(dict.fromkeys(mol.elements, level.auxbasis))
        except (BasisNotFoundError, KeyError, OSError) as error:
            raise MfjaxError(
                f"PySCF has no auxiliary basis {level.auxbasis!r} for the elements of frame {data.ids[row]}. "
                "Choose another, or 'none' for exact integrals."
            ) from error
