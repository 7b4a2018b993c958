"""Gaussian. It prints forces in the input orientation, and dipoles in the standard one."""

import re
from dataclasses import replace

import numpy as np

from mfjax.data.outputs import sections
from mfjax.data.outputs.job import Job
from mfjax.data.outputs.sections import Program, last, parse
from mfjax.errors import MfjaxError

_INPUT, _STANDARD = "(?:Input|Z-Matrix) orientation:", "Standard orientation:"
_ENERGIES = r"^ SCF Done|EUMP[23] ?=|UMP4\(DQ\)=|MP5 =|^ DE\(Corr\)=|^ T5\(CCSD\)="
_CORRELATED = r"(?<![\w=])(?:ro|r|u)?(mp[2-5](?:\(?s?d[tq]+\)?)?|ccsd(?:[(=]+t\b\)?)?|ccd)"
_UNREADABLE = (
    r"(?<![\w=(,])(?:ro|r|u)?(cas(?:scf)?|q?cis?d|cis[(=]+d|bd|eom\w*|sac-?ci|oniom|counterpoise|irc|bomd|admp"
    r"|g[1-4](?:mp2|b3)*|cbs-\w+|w1\w*|external)\b"
)


def _route(text: str) -> str:
    """The user's last one. Gaussian writes its own, with GenChk, for the second step of Opt Freq."""
    # It is wrapped after 70 characters, even within a word.
    blocks = re.findall(r"(?s)-- *\n( #.*?)\n -{3,} *\n", text)
    routes = [
        "".join(line[1:].rstrip().ljust(len(line[1:71])) for line in block.splitlines()).lower()
        for block in blocks
    ]
    return next((route for route in reversed(routes) if "genchk" not in route), "")


def _level(text: str) -> str:
    route = _route(text)
    # RO is a prefix only for open shells: a closed shell's RO3LYP is R and O3LYP.
    prefix = "[RU]" if last(r"Multiplicity = *(\d+)", text) == "1" else "(?:RO|R|U)"
    method = re.sub(r"[(=]+t\)?$", "(t)", last(_CORRELATED, route)) or last(
        rf"SCF Done: +E\({prefix}(\S+)\)", text
    )
    basis = "gen" if re.search(r"\bgen(ecp)?\b", route) else last(r"^ Standard basis: (\S+)", text)
    solvent = last(r"scrf[=(]*([^\s)]*)", route).replace("solvent=", "")
    return sections.level_name(
        [method, last(r"\bemp\w*[=(]+g?(\w+)", route)],
        "" if basis.startswith("VSTO") else basis,
        f"scrf({solvent})" if "scrf" in route else "",
    )


def _results(job: Job, text: str, tail: str) -> Job:
    route = _route(text)
    if not route:
        raise MfjaxError("its route is missing")
    if method := last(_UNREADABLE, route):
        raise MfjaxError(f"jobs with {method.upper()} are not read")
    data = parse("Gaussian", tail, rf"{_ENERGIES}|^ Dipole moment \(field|^ Excited State")
    double_hybrid = last(r"^ E2\(\S+\) *=.* E\(\S+\) *= *(\S+)", tail).replace("D", "E")
    method = last(_CORRELATED, route)
    reached = "".join(data.metadata["methods"][-1:]).lower()
    if method and not reached.startswith("ccsd-t" if "t" in method and "cc" in method else method[:2]):
        raise MfjaxError(f"cclib finds no {method.upper()} energy in it")
    job = replace(
        job,
        energy=float(double_hybrid) if double_hybrid else sections.highest_energy(data),
        seconds=sections.cpu_seconds(parse("Gaussian", text, "^ Job cpu time:")),
    )
    is_scf = not (double_hybrid or sections.is_correlated(data))
    if hasattr(data, "moments"):
        job = job.with_dipole(np.array(data.moments[1]), np.zeros(3))
        if is_scf != (last(r"analysis using the (\S+)", tail) in ("SCF", "")):
            job = job.without("dipole", "which is of another density than the energy's")
    # cclib's grads are Gaussian's forces. It leaves them as printed when it is shown one orientation.
    given = parse("Gaussian", tail, rf"{_INPUT}|Forces \(Hartrees/Bohr\)")
    if hasattr(given, "atomcoords"):
        job = replace(job.onto(given.atomcoords[0]), positions=given.atomcoords[0])
    job = sections.with_gradient(job, given, sign=-1)
    if not hasattr(given, "atomcoords"):
        job = job.without("forces", "whose orientation is not printed (add Geom=PrintInputOrient)")
    return sections.with_singlets(job, data) if is_scf else job


GAUSSIAN = Program(
    parser="Gaussian",
    banner=r"Gaussian, Inc\.|Entering Gaussian System",
    geometry=f"{_INPUT}|{_STANDARD}",
    state=r"^ Charge =.*Multiplicity",
    energy=r"^ SCF Done",
    finished=r"^ Normal termination of Gaussian",
    unfinished=r"Error termination|Link1: +Proceeding|Entering Link 1|Initial command:",
    unconverged=r"Convergence criterion not met|Optimization stopped",
    optimised=r"Optimization completed",
    unreadable=r"Original coordinates restored|\bBq\b",
    level=_level,
    results=_results,
)
