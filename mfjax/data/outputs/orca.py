"""ORCA. The energy is ASE's, since cclib's lacks the parts that ORCA adds after the SCF, such as gCP."""

import re
from dataclasses import replace

import numpy as np
from ase import units

from mfjax.data.outputs import sections
from mfjax.data.outputs.job import Job
from mfjax.data.outputs.sections import Program, last, parse

# Keywords that say what to do or how to converge, and not at which level. Any other becomes part of its name.
_CONTROLS = re.compile(
    r"\w*opt(ts|h)?|\w*freq|(en|num)grad|sp|energy|\w+scf|scfconv\d+|\w*conv|pal\d+|\w*print\w*|\w*grid\w*"
    r"|(no)?(ri(-?jk?|jcosx|jonx|jdx)?|cosx|autostart|usesym\w*|soscf|k?diis|trah|pop|damp|lshift)|autoaux"
    r"|\S+/(j|jk|c)|(r|u|ro)ks|moread|xyzfile|pdbfile|bohrs|angs|keep\w+|uno|uco|nbo|chelpg|hirshfeld"
    r"|mulliken|loewdin|mayer|direct|pmodel|hueckel|patom|hcore"
)
_BASIS = re.compile(r"(\w+-)?(def2?-|cc-p|ano-|pc\w*-\d)\S*|sto-\dg|\d-\d+\+*g\S*|(sv|tzv|qzv)[(p)]*")
_SOLVENT = re.compile(r"(cpcmc?|smd|alpb|cosmo)(\(.*\))?")
_ADDED = re.compile(r"d[234]\w*|nl|abc|gcp.*")


def _level(text: str) -> str:
    given = "\n".join(re.findall(r"(?m)^\| *\d+> *([^#\n]*)", text)).lower()
    lines = [re.findall(r"(?m)^!(.*)", step) for step in re.split(r"\$new_job|new_step", given)]
    words = [word for word in " ".join(lines[-1]).split() if not _CONTROLS.fullmatch(word)]
    bases, solvents = (list(filter(form.fullmatch, words)) for form in (_BASIS, _SOLVENT))
    method = {word for word in words if word not in bases + solvents} - {"hf", "rhf", "uhf", "rohf"}
    if smd := last(r'smdsolvent +"(.*?)"', given):
        solvents = [f"smd({smd})"]
    return sections.level_name(
        sorted(method, key=lambda word: (bool(_ADDED.fullmatch(word)), word))
        or [last(r"^functional +(\S+)", given) or "hf"],
        bases[0] if bases else last(r"utilizes the basis: *(\S+)", text),
        "+".join(solvents),
    )


def _results(job: Job, text: str, tail: str) -> Job:
    from ase.io.orca import read_dipole, read_energy

    lines = tail.splitlines()
    # After TDDFT, the final energy is that of the chosen root.
    root = float(last(r"^ *DE\(CIS\) *= *(\S+)", tail) or 0)
    is_scf = not re.search(r"MP2 TOTAL ENERGY|MP2 CORRELATION ENERGY|E\(CORR\)", tail)
    data = parse(
        "ORCA", tail, r"^CARTESIAN GRADIENT|^The final MP2 gradient|(TD-DFT|TDA|CIS)[ -]EXCITED STATES"
    )
    job = replace(
        sections.with_gradient(job, data),
        energy=(read_energy(lines) or np.nan) / units.Hartree - root,
        seconds=sections.cpu_seconds(parse("ORCA", text, "parallel MPI-processes|^TOTAL RUN TIME")),
    )
    if (
        "Dispersion correction" in tail
        and last("^(CARTESIAN|The final MP2) (?i:gradient)", tail) != "CARTESIAN"
    ):
        job = job.without("forces", "which may lack the dispersion correction")
    # The first dipole is the SCF's, and is about the centre of mass unless the input says otherwise.
    dipole = read_dipole([line for line in lines if "Total Dipole Moment" in line][:1])
    job = replace(job, dipole=None if dipole is None else dipole / units.Debye)
    if job.charge and re.search(r"(?im)^\| *\d+>[^#\n]*\borigin\b", text):
        job = job.without("dipole", "which is an ion's about a chosen origin")
    if not is_scf:
        return job.without("dipole", "which may be of another density than the energy's")
    job = sections.with_singlets(job, data)
    return replace(job, oscillators=_oscillators(tail, job.excitations))


def _oscillators(tail: str, excitations: tuple[float, ...]) -> tuple[float, ...]:
    """The singlets' strengths, from the columns cm-1, nm and fosc. cclib cannot read ORCA 6's table."""
    table = tail.partition("  ABSORPTION SPECTRUM VIA TRANSITION ELECTRIC DIPOLE MOMENTS")[2].partition(
        "\n\n"
    )[0]
    rows = re.findall(r"(?m)^(?!.*-> *\d+-3).*? (\d+\.\d) +\d+\.\d +(\d\.\d{5,})", table)
    rows = sorted(((float(energy), float(strength)) for energy, strength in rows), key=lambda row: row[0])
    energies = [sections.hartree(energy, "wavenumber") for energy, _ in rows]
    agree = len(rows) == len(excitations) and np.allclose(energies, excitations, atol=1e-5)
    return tuple(strength for _, strength in rows) if agree else ()


ORCA = Program(
    parser="ORCA",
    banner=r"O   R   C   A",
    geometry=r"^CARTESIAN COORDINATES \(ANGSTROEM\)",
    state=r"^ Total Charge +Charge",
    energy=r"^FINAL SINGLE POINT ENERGY",
    finished=r"ORCA TERMINATED NORMALLY|^TOTAL RUN TIME",
    unfinished=r"O   R   C   A",
    unconverged=r"SCF NOT CONVERGED|not fully converged|optimization did not converge"
    r"|function IS NOT CONVERGED",
    optimised=r"THE OPTIMIZATION HAS CONVERGED",
    unreadable=(
        r"(?:EOM-CCSD|ADC\(2\)) RESULTS|ORCA-CASSCF|ORCA ROCIS|ORCA MOLECULAR DYNAMICS"
        r"|^\| *\d+> *(?:[A-Z][a-z]? ?: |!.*(?i:\bqm/|qmmm))"
    ),
    level=_level,
    results=_results,
)
