"""Psi4."""

import re
from dataclasses import replace

import numpy as np

from mfjax.data.outputs import sections
from mfjax.data.outputs.job import Job
from mfjax.data.outputs.sections import Program, last, parse

_SECTIONS = (
    r"==> Post-Iterations|Final Energy:|DF-MP2 Energies|\* CCSD(\(T\))? total energy"
    r"|MP2 Total Energy \(a\.u\.\)|Properties will be evaluated at|^ *Multipole Moments:|-Total Gradient:"
)
_DOUBLE_HYBRID = r"@Final double-hybrid DFT total energy = *(\S+)"


def _level(text: str) -> str:
    step = text[max(text.rfind("==> Geometry <==", 0, text.rfind("Final Energy:")), 0) :]
    functional = last(r"=> (\S+): Empirical Dispersion", step) or last(r"Composite Functional: (\S+)", step)
    correlated = last(r"(?:\* |DF-|^\s*)(MP2|CCSD|CCSD\(T\)) (?:(?i:total energy)|Energies)", step)
    return sections.level_name(
        [re.sub(r"D3\((\w+)\)", r"D3\1", functional) or correlated or "hf"],
        last(r"==> Primary Basis <==\s+Basis Set: (\S+)", step),
        "pcm" if "PCM Polarization Energy" in step else "",
    )


def _results(job: Job, text: str, tail: str) -> Job:
    data = parse("Psi4", tail, _SECTIONS)
    double_hybrid = last(_DOUBLE_HYBRID, tail)
    energy = float(double_hybrid) if double_hybrid else sections.highest_energy(data)
    totals = r"(?i)^(?!.*(?:scs|sos)).*(?:total.* energy|final energy)[^=:\n]*[=:] *(-\d+\.\d+)"
    sections.check_is_final(energy, last(totals, re.split(r"==> Harmonic Vib|Variable Map:", tail)[0]))
    times = re.findall(r"Total time:\s+user time += *(\S+).*\s+system time += *(\S+)", text)
    job = replace(job, energy=energy, seconds=sum(map(float, times[-1])) if times else np.nan)
    if hasattr(data, "moments"):
        job = job.with_dipole(np.array(data.moments[1]), np.array(data.moments[0]))
    job = sections.with_gradient(job, data)
    return job.without("dipole", "which is the SCF's") if sections.is_correlated(data) else job


PSI4 = Program(
    parser="Psi4",
    banner=r"(?i:Psi4): An Open-Source Ab Initio",
    geometry=r"==> Geometry <==",
    state=r"Geometry \(in",
    energy=r"Final Energy:",
    finished=r"\*\*\* (?i:Psi4) exiting successfully",
    unfinished=r"An Open-Source Ab Initio",
    unconverged=r"(?i:did not converge|failed to converge)",
    optimised=r"Final optimized geometry|Optimization is complete",
    unreadable=r"finite-differences|CBS Results|SAPT\d? Results|N-Body|Gh\(|\(\s*['\"](?i:s[co]s)\S*-",
    level=_level,
    results=_results,
)
