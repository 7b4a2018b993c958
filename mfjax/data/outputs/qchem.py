"""Q-Chem."""

import re
from dataclasses import replace

import numpy as np

from mfjax.data.outputs import sections
from mfjax.data.outputs.job import Job
from mfjax.data.outputs.sections import Program, last, parse

_GEOMETRY = "Standard Nuclear Orientation"
_SECTIONS = (
    rf"{_GEOMETRY}|Nuclear Repulsion Energy|Total energy in the final|MP2 +total energy|^ MP2 energy"
    r"|CCS?D total energy|Cartesian Multipole Moments|(TDDFT|TDA|CIS) Excitation Energies"
)


def _level(text: str) -> str:
    options = last(r"(?is)^ *\$rem\b(.*?)\$end", text)

    def option(name: str) -> str:
        return last(rf"(?i)^\s*{name}[\s=]+(\S+)", options).lower()

    method = [option("method")] if option("method") else [option("exchange"), option("correlation")]
    solvent = option("solvent_method")
    return sections.level_name(
        [*method, option("dft_d").replace("_", "").replace("false", "")],
        option("basis") or last(r"Requested basis set is (\S+)", text),
        solvent and f"{solvent}({last(r'(?i)^ *(?:solvent|solventname|dielectric) +([^ !]+?) *$', text)})",
    )


def _results(job: Job, text: str, tail: str) -> Job:
    # Version 6 has shortened the line by which cclib knows the SCF energy.
    tail = re.sub(r"(?m)^ Total energy =", " Total energy in the final basis set =", tail)
    is_scf = not re.search(r"(MP2|CCS?D) +(total |correlation )?energy", tail)
    gradient = "Gradient of SCF Energy" if is_scf else "Full Analytical Gradient|Gradient of MP2"
    data = parse("QChem", tail, f"{_SECTIONS}|{gradient}")
    energy = sections.highest_energy(data)
    totals = r"(?i)^(?!.*(?:for state|excit)).*total\b.*(?<!correlation) energy[^=\n]*= *(-\d+\.\d+)"
    sections.check_is_final(energy, last(totals, tail))
    # cclib counts the electrons of a core potential as charge.
    charge = last(r"(?i)^ *\$molecule\s+([-+]?\d+)[ ,]+\d", text)
    job = replace(
        job,
        charge=int(charge) if charge else job.charge,
        energy=energy,
        seconds=sections.cpu_seconds(parse("QChem", text, f"{_GEOMETRY}|^ Total job time:")),
    )
    if hasattr(data, "moments"):
        job = job.with_dipole(np.array(data.moments[1], float), np.zeros(3))
    job = sections.with_gradient(job, data)
    return sections.with_singlets(job, data) if is_scf else job.without("dipole", "which may be the SCF's")


QCHEM = Program(
    parser="QChem",
    banner=r"A Quantum Leap Into The Future Of Chemistry|Welcome to Q-Chem",
    geometry=_GEOMETRY,
    state=r"Nuclear Repulsion Energy",
    energy=r"^ Total energy (?:in the final basis set )?=",
    finished=r"^ Total job time:",
    unfinished=r"Welcome to Q-Chem|User input:|Running Job|fatal error",
    unconverged=r"SCF failed to converge|Convergence failure|MAXIMUM OPTIMIZATION CYCLES REACHED",
    optimised=r"OPTIMIZATION CONVERGED",
    unreadable=r"Starting finite difference"
    r"|(?i:^ *method[ =]+(?:eom|adc|s[co]s|ri-?cis|xyg|b2|dsd|wb97[xm][-(]2)\S*)",
    level=_level,
    results=_results,
)
