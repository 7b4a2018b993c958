"""From an output's text to its job: which program wrote it, how it ended, and its last geometry."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mfjax.data.outputs import xtb
from mfjax.data.outputs.gaussian import GAUSSIAN
from mfjax.data.outputs.job import TOLERANCE, Job
from mfjax.data.outputs.orca import ORCA
from mfjax.data.outputs.psi4 import PSI4
from mfjax.data.outputs.qchem import QCHEM
from mfjax.data.outputs.sections import Program, parse
from mfjax.errors import MfjaxError

HEAD = 2**16  # characters within which the banner comes, after whatever a job script printed
_PROGRAMS = (ORCA, GAUSSIAN, PSI4, QCHEM)
_BANNERS = re.compile("|".join(f"({banner})" for banner in (*(one.banner for one in _PROGRAMS), xtb.BANNER)))


def is_output(head: str) -> bool:
    return bool(_BANNERS.search(head, 0, HEAD))


def is_xtb(text: str) -> bool:
    return _program(text) is None


def read_job(text: str, beside: Callable[[str], str]) -> Job:
    """The job in an output. `beside` gives the text of a file by its path from the output's folder."""
    program = _program(text)
    try:
        return xtb.read_xtb(text, beside) if program is None else _read(program, text)
    except (ValueError, AttributeError, IndexError, KeyError) as error:
        cause = str(error) if isinstance(error, MfjaxError) else "a part of it is missing or damaged"
        return Job(level=program.level(text) if program else "", refusal=cause)


def _program(text: str) -> Program | None:
    """The first banner decides, since ORCA's output may hold xtb's."""
    banner = _BANNERS.search(text, 0, HEAD)
    assert banner and banner.lastindex
    return (*_PROGRAMS, None)[banner.lastindex - 1]


def _read(program: Program, text: str) -> Job:
    def places(pattern: str) -> list[int]:
        return [text.rfind("\n", 0, found.start()) + 1 for found in re.finditer(pattern, text, re.MULTILINE)]

    geometries, energies, ends = map(places, (program.geometry, program.energy, program.finished))
    fault = ""
    # An SCF that failed and was then run again has left an energy of its own.
    if max(places(program.unconverged), default=-1) > (energies[-2] if len(energies) > 1 else -1):
        fault = "did not converge"
    elif not ends or ends[-1] < max(geometries + energies + places(program.unfinished), default=0):
        fault = "did not end normally"
    if fault:
        with suppress(MfjaxError, AttributeError, IndexError):
            return replace(_frames(program, text)[0], level=program.level(text), fault=fault)
        return Job(fault=fault)
    if found := re.search(program.unreadable, text, re.MULTILINE):
        raise MfjaxError(f"jobs that print {found[0].strip()!r} are not read")
    if not (geometries and energies and geometries[0] < energies[-1]):
        raise MfjaxError("it has no geometry with an energy")

    # Gaussian prints a geometry in two orientations, so all that follow the energy before belong together.
    latest = max(place for place in geometries if place < energies[-1])
    before = max((place for place in energies if place < latest), default=-1)
    start = min(place for place in geometries if place > before) if program is GAUSSIAN else latest
    since = min([*(places(program.optimised) or [0]), start])
    state, frames = _frames(program, text)[-1], _frames(program, text[since:])
    if state.spin is None:
        raise MfjaxError("it does not state its charge and multiplicity")
    job = replace(_frames(program, text[start:])[0], charge=state.charge, spin=state.spin)
    if any(frame.distance(job) > TOLERANCE for frame in frames):
        raise MfjaxError(
            "it holds several geometries that are not the steps of one optimisation, as a scan does"
        )
    job = program.results(replace(job, level=program.level(text)), text, text[start:])
    if not np.isfinite(job.energy):
        raise MfjaxError("its energy is no number")
    return job


def _frames(program: Program, text: str) -> list[Job]:
    data = parse(program.parser, text, f"{program.geometry}|{program.state}")
    if (data.atomnos < 1).any() or data.atomcoords.shape[1:] != (len(data.atomnos), 3):
        raise MfjaxError("it has ghost atoms, dummy atoms or a cell")
    charge, spin = int(getattr(data, "charge", 0)), int(data.mult) - 1 if hasattr(data, "mult") else None
    return [Job(data.atomnos, positions, charge, spin) for positions in data.atomcoords]
