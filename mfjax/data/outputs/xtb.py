"""xtb. Its output holds a geometry only after an optimisation, and never the forces: they lie beside it."""

import re
from collections.abc import Callable
from dataclasses import replace
from io import StringIO
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from ase import units

from mfjax.data.outputs import sections
from mfjax.data.outputs.job import Job
from mfjax.data.outputs.sections import last, parse
from mfjax.errors import MfjaxError

BANNER = r"\| +x T B +\|"
_SECTIONS = r"program call|coordinate file|G F N|:: total charge|^ final structure:|\| TOTAL ENERGY"


def geometry_file(text: str) -> str:
    """The file that holds the job's geometry, or nothing if the output does."""
    return "" if "final structure:" in text else last(r"coordinate file +: *(.*\S)", text)


def gradient_file(text: str) -> str:
    name = PurePosixPath(geometry_file(text))
    return f"{name.stem}.engrad" if name.stem and "--grad" in text else ""


def read_xtb(text: str, beside: Callable[[str], str]) -> Job:
    """`beside` gives the text of a file by its path from the output's folder, or nothing."""
    from ase.io import read
    from ase.io.orca import read_orca_engrad

    if flag := last(r"program call.* (--(?:o?md|metadyn|metaopt|path|oniom|vipea|vip|vea|vfukui))\b", text):
        raise MfjaxError(f"jobs with {flag} are not read")
    fault = ""
    if re.search("FAILED TO CONVERGE|convergence criteria cannot be satisfied", text):
        fault = "did not converge"
    elif "* finished run" not in text or "abnormal termination" in text or "TOTAL ENERGY" not in text:
        fault = "did not end normally"
    # A failed job may break off within a line, or within its geometry.
    whole = text.rpartition("\n")[0].partition("final structure:")[0] if fault else text
    data = parse("XTB", whole, _SECTIONS)
    model, solvent = last(r"Solvation model: +(\S+)", text), last(r"^ +Solvent +(\S+) *$", text)
    # Older versions show the spin only in the command line, where cclib finds it.
    spin = last(r"unpaired electrons +(\d+)", text) or (data.mult - 1 if hasattr(data, "mult") else None)
    job = Job(
        charge=int(getattr(data, "charge", 0)),
        spin=int(spin or 0) or None,
        level=sections.level_name(data.metadata["methods"], "", model and f"{model}({solvent})"),
        fault=fault,
    )
    name = geometry_file(text)
    if name.lower().endswith(".xyz") and beside(name):
        atoms: Any = read(StringIO(beside(name)), index=0, format="xyz")
        job = replace(job, numbers=atoms.numbers, positions=atoms.positions)
        if not fault and not np.array_equal(_stated_numbers(text, atoms.numbers), atoms.numbers):
            raise MfjaxError(f"its atoms are not those in {name}")
    elif not (name or fault):
        job = replace(job, numbers=data.atomnos, positions=data.atomcoords[-1])
    elif not fault:
        raise MfjaxError(f"xtb prints no geometry for it, and {name} is no xyz file beside it")
    if fault:
        return job
    # The first time is the whole run's, and cclib keeps the last.
    times = parse("XTB", "".join(re.findall(r".*cpu-time.*\n", text)[:1]), "cpu-time")
    job = replace(job, energy=sections.highest_energy(data), seconds=sections.cpu_seconds(times))
    dipole = last(
        r"(?:molecular dipole:\n.*\n.*\n +full:|dipole moment from electron density.*\n.*\n)(.*)", text
    )
    if dipole:
        vector = np.array(re.findall(r"-?\d+\.\d+", dipole)[:3], float) * units.Bohr / units.Debye
        job = job.with_dipole(vector, np.zeros(3))
    # A later job in the same folder may have written over the gradient. Its energy tells.
    gradient = beside(gradient_file(text))
    if abs(float(last(r"total energy in Eh\s+#\s+(\S+)", gradient) or "nan") - job.energy) < 1e-9:
        job = replace(job, forces=read_orca_engrad(StringIO(gradient)) / units.Hartree)
    return job


def _stated_numbers(text: str, otherwise: np.ndarray) -> np.ndarray:
    """The atomic numbers, which the output lists only for GFN2."""
    return getattr(parse("XTB", text, r"# +Z +covCN"), "atomnos", otherwise)
