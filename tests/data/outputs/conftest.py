"""Writers of small outputs, with made-up numbers in the programs' layouts.

The layouts follow the source of cclib's and ASE's readers, and leave out the sections that mfjax skips.
Positions are in Å, gradients in hartree per bohr, and dipoles in the unit that each program prints.
"""

from types import SimpleNamespace

import numpy as np
import pytest

ATOMS = (("O", 8), ("H", 1), ("H", 1))
RULE = " " + "-" * 69 + "\n"


def rows(form, values):
    return "".join(
        form.format(*row, n=n, symbol=symbol, z=z) + "\n"
        for n, ((symbol, z), row) in enumerate(zip(ATOMS, values, strict=True), 1)
    )


def orca(
    positions, energy, *, keywords="PBE def2-SVP", before="", after="", state=(0, 1), seconds=3, **vectors
):
    text = f"          * O   R   C   A *\n  Quantum Chemistry, QM/MM\n|  1> ! {keywords}\n{before}"
    text += orca_step(positions, energy, after, state)
    if "gradient" in vectors:
        text += "CARTESIAN GRADIENT\n------------------\n\n"
        text += rows("{n:4}   {symbol}   : {:14.9f} {:14.9f} {:14.9f}", vectors["gradient"]) + "\n"
    if "dipole" in vectors:
        text += "Total Dipole Moment    : {:12.5f} {:12.5f} {:12.5f}\n".format(*vectors["dipole"])
    return text + (
        "     *        Program running with 4 parallel MPI-processes     *\n"
        "          ****ORCA TERMINATED NORMALLY****\n"
        f"TOTAL RUN TIME: 0 days 0 hours 0 minutes {seconds} seconds 500 msec\n"
    )


def orca_step(positions, energy, after="", state=(0, 1)):
    return (
        "CARTESIAN COORDINATES (ANGSTROEM)\n---------------------------------\n"
        + rows("  {symbol} {:12.6f} {:12.6f} {:12.6f}", positions)
        + f"\n Total Charge           Charge          ....    {state[0]}\n"
        + f" Multiplicity           Mult            ....    {state[1]}\n"
        + "  *  SCF CONVERGED AFTER   9 CYCLES  *\nTotal Energy       :   -75.10000000 Eh   -2043.57 eV\n"
        + f"{after}\nFINAL SINGLE POINT ENERGY     {energy:.12f}\n"
    )


def orientation(name, positions):
    head = " Center     Atomic      Atomic     Coordinates\n Number     Number       Type     X  Y  Z\n"
    body = rows("{n:7}{z:11}           0    {:12.6f}{:12.6f}{:12.6f}", positions)
    return f"                         {name} orientation:\n{RULE}{head}{RULE}{body}{RULE}"


def gaussian(
    given, standard, energy, *, route="B3LYP/6-31G(d)", scf="RB3LYP", after="", state=(0, 1), **vectors
):
    text = f" Entering Gaussian System, Link 0=g16\n{RULE} #P {route}\n{RULE}"
    text += f" Charge = {state[0]:2} Multiplicity = {state[1]}\n"
    text += "" if given is None else orientation("Input", given)
    text += orientation("Standard", standard) + " Standard basis: 6-31G(d) (6D, 7F)\n"
    text += f" SCF Done:  E({scf}) =  {energy:.10f}     A.U. after    9 cycles\n{after}"
    if "dipole" in vectors:
        text += "            Population analysis using the SCF Density.\n"
        text += " Dipole moment (field-independent basis, Debye):\n"
        text += "    X= {:19.4f}    Y= {:19.4f}    Z= {:19.4f}  Tot=  2.0\n".format(*vectors["dipole"])
    if "gradient" in vectors:
        text += " Center     Atomic                   Forces (Hartrees/Bohr)\n"
        text += f" Number     Number              X              Y              Z\n{RULE}"
        text += rows("{n:7}{z:9}       {:15.9f}{:15.9f}{:15.9f}", -vectors["gradient"]) + RULE
    return text + (
        " Job cpu time:       0 days  0 hours  1 minutes  2.5 seconds.\n"
        " Elapsed time:       0 days  0 hours  0 minutes 20.0 seconds.\n"
        " Normal termination of Gaussian 16 at Tue May  5 10:00:00 2026.\n"
    )


def psi4(positions, energy, *, after="", state=(0, 1), **vectors):
    text = (
        "  Psi4: An Open-Source Ab Initio Electronic Structure Package\n"
        "  Psi4 1.11 release\n\n  Git: Rev {} zzz\n"
        f"  ==> Geometry <==\n\n"
        f"    Geometry (in Angstrom), charge = {state[0]}, multiplicity = {state[1]}:\n\n"
        "       Center     X     Y     Z     Mass\n    ------   ---  ---  ---  ---\n"
        + rows("         {symbol} {:18.12f} {:18.12f} {:18.12f}  1.0", positions)
        + "\n  ==> Primary Basis <==\n\n  Basis Set: CC-PVDZ\n\n  ==> Post-Iterations <==\n\n"
        f"  @DF-RHF Final Energy:   {energy:.14f}\n\n    Total Energy =       {energy:.16f}\n\n"
    )
    if "dipole" in vectors:
        text += "Properties will be evaluated at   0.000000,   0.000000,   0.000000 [a0]\n"
        text += f" Multipole Moments:\n\n{RULE}  Multipole  Electronic  Nuclear  Total\n{RULE}"
        text += "\n L = 1.  Multiply by 2.5417464519 to convert [e a0] to [Debye]\n"
        for axis, value in zip("XYZ", vectors["dipole"], strict=True):
            text += f" Dipole {axis}   :   {value - 1:.7f}   1.0000000   {value:.7f}\n"
        text += f"\n{RULE}"
    text += after
    if "gradient" in vectors:
        text += "  -Total Gradient:\n     Atom   X   Y   Z\n    ------   ---  ---  ---\n"
        text += rows("{n:8} {:18.12f} {:18.12f} {:18.12f}", vectors["gradient"]) + "\n"
    return text + (
        "Total time:\n\tuser time   =       7.25 seconds =  0.12 minutes\n"
        "\tsystem time =       0.50 seconds =  0.01 minutes\n"
        "*** Psi4 exiting successfully. Buy a developer a beer!\n"
    )


def qchem(
    positions, energy, *, method="pbe0", total="Total energy in the final basis set", after="", **vectors
):
    text = (
        "  Welcome to Q-Chem\nUser input:\n$molecule\n0 1\n$end\n"
        f"$rem\nMETHOD = {method}\nBASIS cc-pVTZ\n$end\n"
        f"    Standard Nuclear Orientation (Angstroms)\n    I     Atom     X     Y     Z\n{RULE}"
        + rows("{n:5}      {symbol} {:16.10f} {:16.10f} {:16.10f}", positions)
        + f"{RULE} Nuclear Repulsion Energy =    9.1 hartrees\n"
        f" There are        5 alpha and        5 beta electrons\n {total} =   {energy:.10f}\n{after}"
    )
    if "dipole" in vectors:
        text += f"   Cartesian Multipole Moments\n{RULE}    Charge (ESU x 10^10)\n    0.0000\n"
        text += "    Dipole Moment (Debye)\n"
        text += "    X {:12.4f}   Y {:12.4f}   Z {:12.4f}\n    Tot   2.0\n".format(*vectors["dipole"]) + RULE
    if "gradient" in vectors:
        text += " Gradient of SCF Energy\n            1           2           3\n"
        text += rows("{n:5}{:12.7f}{:12.7f}{:12.7f}", np.transpose(vectors["gradient"]))
    return text + " Total job time:  4.00s(wall), 15.50s(cpu)\n"


def xtb(energy, dipole, *, flags="", charge=0, final=None):
    structure = "" if final is None else " final structure:\n================\n" + xyz(final) + "\n"
    return (
        f"     |           x T B           |\n   program call   : xtb in.xyz {flags}\n"
        "   coordinate file    : in.xyz\n"
        f"     |      G F N 2 - x T B      |\n   :  unpaired electrons     {charge}     :\n"
        f"   :: total charge       {charge:.12f} e     ::\n{structure}"
        "molecular dipole:\n     x     y     z    tot (Debye)\n q only:   0.100   0.100   0.100\n"
        + "   full: {:11.3f} {:11.3f} {:11.3f}   2.000\n".format(*dipole)
        + f"   | TOTAL ENERGY      {energy:.12f} Eh   |\n * finished run on 2026/05/05 at 10:00:00.000\n"
        " total:\n *  cpu-time:     0 d,  0 h,  0 min,  0.750 sec\n"
        " SCF:\n *  cpu-time:     0 d,  0 h,  0 min,  0.020 sec\n"
    )


def xyz(positions, comment=" xtb: 6.7.1"):
    return f"3\n{comment}\n" + rows("{symbol} {:16.10f} {:16.10f} {:16.10f}", positions)


@pytest.fixture(scope="session")
def layouts():
    writers = (orca, orca_step, gaussian, psi4, qchem, xtb, xyz)
    return SimpleNamespace(rule=RULE, **{writer.__name__: writer for writer in writers})


@pytest.fixture
def saved(tmp_path):
    """Write texts by their paths, and give their folder."""

    def save(files):
        for name, text in files.items():
            (tmp_path / "runs" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "runs" / name).write_text(text)
        return tmp_path / "runs"

    return save
