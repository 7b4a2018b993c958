"""cclib, set to read only the sections that are asked for.

Left to itself it reads every table, and stops at any whose layout is newer than it knows, such as
ORCA 6's SCF iterations. It also gathers the results of all of a job's geometries in lists of unlike length.
"""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from io import StringIO
from typing import Any, NamedTuple

import numpy as np
from ase import units

from mfjax.data.outputs.job import Job
from mfjax.errors import MfjaxError


class Program(NamedTuple):
    """The landmarks of a program's outputs. All but `parser` and the functions are regular expressions.

    `level` takes the whole text. `results` takes the job so far, the whole text, and the text from the
    geometry of the last energy onwards.
    """

    parser: str  # cclib's class
    banner: str
    geometry: str  # starts a geometry
    state: str  # the other lines that cclib needs for the atoms, charge and spin
    energy: str
    finished: str
    unfinished: str  # after `finished`, shows that another step began
    unconverged: str
    optimised: str
    unreadable: str  # a kind of job whose energy would be misread
    level: Callable[[str], str]
    results: Callable[[Job, str, str], Job]


def parse(parser: str, text: str, sections: str) -> Any:
    """cclib's data from the sections whose first lines match `sections`."""
    reader = _selective(parser, sections)(StringIO(text), loglevel=logging.CRITICAL)
    try:
        return reader.parse()
    except Exception as error:  # cclib meets an unknown layout with whatever goes wrong first
        line = reader.inputfile.last_line.strip()
        raise MfjaxError(f"cclib cannot read it, at the line {line[:80]!r}") from error


@cache
def _selective(parser: str, sections: str) -> type:
    import cclib.parser

    whole, is_wanted = getattr(cclib.parser, parser), re.compile(sections).search

    # After excited states, the Gaussian parser looks at the occupied orbitals, which are not read.
    members = {
        "extract": lambda self, file, line: is_wanted(line) and whole.extract(self, file, line),
        "homos": (),
    }
    return type(parser, (whole,), members)


def hartree(value: float, unit: str = "eV") -> float:
    """Undo cclib's conversion with its own constant. ASE's would move a total energy by microhartrees."""
    from cclib.parser.utils import convertor

    return float(value / convertor(1.0, "hartree", unit))


def last(pattern: str, text: str) -> str:
    """The group of the last match, or nothing."""
    return "".join(re.findall(pattern, text, re.MULTILINE)[-1:])


def highest_energy(data: Any) -> float:
    found = [
        getattr(data, name) for name in ("ccenergies", "mpenergies", "scfenergies") if hasattr(data, name)
    ]
    return hartree(np.ravel(found[0][-1])[-1])


def is_correlated(data: Any) -> bool:
    return hasattr(data, "mpenergies") or hasattr(data, "ccenergies")


def check_is_final(energy: float, printed: str) -> None:
    """Refuse an energy other than the last total that is `printed`: cclib has then missed a method."""
    if abs(float(printed) - energy) > 1e-7:
        raise MfjaxError(f"its last total energy, {printed}, is of a method that cclib does not read")


def cpu_seconds(data: Any) -> float:
    times = data.metadata.get("cpu_time")
    return sum(time.total_seconds() for time in times) if times else np.nan


def with_gradient(job: Job, data: Any, sign: int = 1) -> Job:
    """With the forces from cclib's last gradient, which is in hartree per bohr."""
    if not hasattr(data, "grads"):
        return job
    forces = -sign * np.array(data.grads[-1]) / units.Bohr
    if forces.shape != job.positions.shape or not np.isfinite(forces).all():
        return replace(job, unread=(*job.unread, "forces, whose table is incomplete"))
    return replace(job, forces=forces)


def with_singlets(job: Job, data: Any) -> Job:
    """With the singlet excitations in ascending order. Any forces are then an excited state's."""
    if not hasattr(data, "etenergies"):
        return job
    states = [row for row in np.argsort(data.etenergies, kind="stable") if "Singlet" in data.etsyms[row]]
    return replace(
        job,
        excitations=tuple(hartree(data.etenergies[row], "wavenumber") for row in states),
        oscillators=tuple(data.etoscs[states].tolist()) if hasattr(data, "etoscs") else (),
    ).without("forces", "which may be an excited state's")


def level_name(method: list[str], basis: str = "", solvent: str = "") -> str:
    """Such as `b3lyp-d3bj/def2-svp+cpcm(water)`."""
    name = (
        "-".join(filter(None, method)) + (f"/{basis}" if basis else "") + (f"+{solvent}" if solvent else "")
    )
    return name.lower()
