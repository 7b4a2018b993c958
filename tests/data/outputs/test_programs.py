"""Each program's output gives the values printed in it."""

import gzip

import numpy as np
import pytest
from ase import Atoms
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import mfjax
from mfjax.errors import MfjaxError

BOHR, DEBYE_PER_AU, EV = 0.52917721, 2.5417465, 27.211386
WATER = np.array([[0.1, 0.2, 0.3], [1.05, 0.25, 0.35], [-0.15, 1.1, 0.5]])
BENT = WATER + np.array([[0, 0, 0], [0.05, 0, 0], [0, 0.02, 0]])
GRADIENT = np.array([[0.011, -0.022, 0.003], [-0.015, 0.004, 0.002], [0.004, 0.018, -0.005]])
DIPOLE = np.array([0.5, 0.7, -0.2])
TURN = Rotation.from_rotvec([0.4, -1.1, 0.7])


@pytest.fixture
def read(saved):
    return lambda text: mfjax.read(saved({"job.out": text}) / "job.out")


def values(data, *names):
    return [data.labels[name].values[0, 0] for name in names]


def dipole(data):
    return values(data, "dipole_x", "dipole_y", "dipole_z")


@pytest.mark.parametrize(
    ("program", "level", "to_debye", "seconds"),
    [
        ("orca", "pbe/def2-svp", DEBYE_PER_AU, 14.0),
        ("psi4", "hf/cc-pvdz", DEBYE_PER_AU, 7.75),
        ("qchem", "pbe0/cc-pvtz", 1.0, 15.5),
    ],
)
def test_a_gradient_job(layouts, read, program, level, to_debye, seconds):
    data = read(getattr(layouts, program)(WATER, -76.123456789, gradient=GRADIENT, dipole=DIPOLE))
    energy = data.labels["energy"]
    assert (data.ids, energy.levels, energy.unit) == (("job",), (level,), "hartree")
    assert data.numbers.tolist() == [[8, 1, 1]] and data.labels["dipole_x"].unit == "debye"
    assert_allclose(data.positions[0], WATER)
    assert_allclose(energy.values, [[-76.123456789]], rtol=0, atol=1e-11)
    assert_allclose(energy.forces[0, 0], -GRADIENT / BOHR, rtol=1e-6)
    assert_allclose(dipole(data), DIPOLE * to_debye, rtol=1e-6)
    assert_allclose(energy.costs, [[seconds]])


def test_gaussian_gives_everything_in_the_input_orientation(layouts, read):
    route = "B3LYP/6-31G(d) Force NoTest EmpiricalDispersion=GD3BJ SCRF=(SMD,Sol\n vent=Water)"
    standard = TURN.apply(WATER) - 0.3
    data = read(
        layouts.gaussian(WATER, standard, -76.4, route=route, gradient=GRADIENT, dipole=TURN.apply(DIPOLE))
    )
    energy = data.labels["energy"]
    assert energy.levels == ("b3lyp-d3bj/6-31g(d)+scrf(smd,water)",) and energy.costs[0, 0] == 62.5
    assert_allclose(energy.values, [[-76.4]], rtol=0, atol=1e-11)
    assert_allclose(data.positions[0], WATER)
    assert_allclose(energy.forces[0, 0], -GRADIENT / BOHR, rtol=1e-6)
    assert_allclose(dipole(data), DIPOLE, atol=1e-4)


def test_gaussian_forces_without_their_orientation_are_left_out(layouts, read):
    with pytest.warns(UserWarning, match="PrintInputOrient"):
        assert read(layouts.gaussian(None, WATER, -76.4, gradient=GRADIENT)).labels["energy"].forces is None


MP2 = " E2 =    -0.2000000000D+00 EUMP2 =    -0.76200000000000D+02\n"
CCSD = " DE(Corr)= -0.21000000     E(CORR)=     -76.210000000     Delta=-1.00D-09\n"


@pytest.mark.parametrize(
    ("route", "scf", "after", "energy"),
    [
        ("MP2", "RHF", MP2, -76.2),
        ("CCSD(T)", "RHF", f"{MP2}{CCSD} T5(CCSD)=  0.1D-04\n CCSD(T)= -0.76215000000D+02\n", -76.215),
        (
            "B2PLYP",
            "RB2PLYP",
            " E2(B2PLYP) =    -0.7000000000D-01 E(B2PLYP) =    -0.76070000000000D+02\n",
            -76.07,
        ),
    ],
)
def test_gaussian_gives_its_highest_level_and_not_the_scfs_dipole(layouts, read, route, scf, after, energy):
    text = layouts.gaussian(
        WATER, WATER, -76.0, route=f"{route}/6-31G(d)", scf=scf, after=after, dipole=DIPOLE
    )
    with pytest.warns(UserWarning, match="the dipole"):
        data = read(text)
    assert list(data.labels) == ["energy"] and data.labels["energy"].levels == (f"{route.lower()}/6-31g(d)",)
    assert_allclose(values(data, "energy"), [energy], rtol=0, atol=1e-10)


def test_the_others_give_their_highest_level(layouts, read):
    coupled = "  * CCSD total energy      =  -76.210000000\n  * CCSD(T) total energy   =  -76.215000000\n"
    perturbed = (
        " Total  MP2   correlation energy =  -0.2 au\n        MP2         total energy =  -76.21500000 au\n"
    )
    keywords = "TightSCF DLPNO-CCSD(T) cc-pVTZ/C cc-pVTZ RIJCOSX PAL4"
    for text, level in [
        (layouts.psi4(WATER, -76.0, after=coupled), "ccsd(t)/cc-pvdz"),
        (layouts.qchem(WATER, -76.0, method="mp2", total="Total energy", after=perturbed), "mp2/cc-pvtz"),
        (layouts.orca(WATER, -76.215, keywords=keywords), "dlpno-ccsd(t)/cc-pvtz"),
        (layouts.orca(WATER, -76.215, keywords="D3BJ Opt PBE0 def2-TZVP def2/J"), "pbe0-d3bj/def2-tzvp"),
    ]:
        energy = read(text).labels["energy"]
        assert energy.levels == (level,) and abs(energy.values[0, 0] + 76.215) < 1e-10


@pytest.mark.parametrize(
    "table",
    [
        "   1   65842.4    151.9   0.020000000   0.1  0.1  0.0  0.0\n"
        "   2   87789.9    113.9   0.100000000   0.1  0.1  0.0  0.0\n"
        "   3   54868.7    182.3   spin forbidden (mult=3)\n",
        "  0-1A  ->  1-3A    6.802846   54868.7   182.3   0.000000000   0.0  0.0  0.0  0.0\n"
        "  0-1A  ->  1-1A    8.163416   65842.4   151.9   0.020000000   0.1  0.1  0.0  0.0\n"
        "  0-1A  ->  2-1A   10.884554   87789.9   113.9   0.100000000   0.1  0.1  0.0  0.0\n",
    ],
    ids=["version 5", "version 6"],
)
def test_orca_excitations_leave_the_ground_states_energy(layouts, read, table):
    def states(kind, *energies):
        lines = (
            f"STATE  {n}:  E=   {energy:.6f} au   {energy * EV:.3f} eV   {energy * 219474.63:.1f} cm**-1\n"
            "     4a ->   5a  :     0.990000 (c= -0.99498744)\n\n"
            for n, energy in enumerate(energies, 1)
        )
        return f"TD-DFT/TDA EXCITED STATES ({kind})\n\n{''.join(lines)}\n"

    after = states("SINGLETS", 0.3, 0.4) + states("TRIPLETS", 0.25)
    after += f"     ABSORPTION SPECTRUM VIA TRANSITION ELECTRIC DIPOLE MOMENTS\n{layouts.rule}{table}\n"
    with pytest.warns(UserWarning, match="excited state's"):
        data = read(
            layouts.orca(
                WATER, -76.0, after=f"{after}    DE(CIS) =  0.300000000 Eh (Root  1)", gradient=GRADIENT
            )
        )
    found = values(data, "energy", "excitation_1", "excitation_2", "oscillator_1", "oscillator_2")
    assert_allclose(found, [-76.3, 0.3, 0.4, 0.02, 0.1], rtol=0, atol=1e-6)
    assert "excitation_3" not in data.labels and data.labels["energy"].forces is None


def test_gaussian_and_qchem_excitations_are_the_singlets(layouts, read):
    states = [("Triplet", 0.25, 0.0), ("Singlet", 0.3, 0.02), ("Singlet", 0.4, 0.1)]
    gaussian = "".join(
        f" Excited State   {n}:      {kind}-A      {energy * EV:.4f} eV"
        f"  150.00 nm  f={strength:.4f}  <S**2>=0.000\n"
        "       5 ->  6         0.70000\n\n"
        for n, (kind, energy, strength) in enumerate(states, 1)
    )
    qchem = "".join(
        f" Excited state   {n}: excitation energy (eV) =   {energy * EV:.4f}\n"
        f" Total energy for state  {n}:   {energy - 76:.8f} au\n    Multiplicity: {kind}\n"
        f"    Strength   :     {strength:.10f}\n    D(    5) --> V(    1) amplitude =  0.9990\n\n"
        for n, (kind, energy, strength) in enumerate(states, 1)
    )
    for text in (
        layouts.gaussian(WATER, WATER, -76.0, after=gaussian),
        layouts.qchem(
            WATER, -76.0, after=f"   TDDFT/TDA Excitation Energies\n{layouts.rule}\n{qchem}{layouts.rule}"
        ),
    ):
        found = values(read(text), "energy", "excitation_1", "excitation_2", "oscillator_1", "oscillator_2")
        assert_allclose(found, [-76.0, 0.3, 0.4, 0.02, 0.1], rtol=0, atol=3e-6)


def test_an_ions_dipole_is_about_its_centre_of_mass(layouts, read):
    centre = Atoms("OH2", WATER).get_center_of_mass()
    about_origin = DIPOLE + centre / BOHR
    for text in (
        layouts.orca(WATER, -75.6, state=(1, 2), dipole=DIPOLE),
        layouts.psi4(WATER, -75.6, state=(1, 2), dipole=about_origin),
        layouts.gaussian(WATER, WATER, -75.6, scf="UHF", state=(1, 2), dipole=about_origin * DEBYE_PER_AU),
        layouts.xtb(-4.5, about_origin, charge=1, final=WATER),
    ):
        data = read(text)
        assert (data.charges[0], data.spins[0]) == (1, 1)
        assert_allclose(dipole(data), DIPOLE * DEBYE_PER_AU, atol=2e-3)


def test_an_optimisation_gives_its_last_geometry_without_an_earlier_gradient(layouts, read):
    first = layouts.orca(BENT, -76.1, gradient=GRADIENT).partition("     *        Program")[0]
    data = read(layouts.orca(WATER, -76.2, before=f"{first} THE OPTIMIZATION HAS CONVERGED\n"))
    assert_allclose(data.positions, [WATER])
    assert values(data, "energy") == [pytest.approx(-76.2)] and data.labels["energy"].forces is None


def test_gaussian_steps_give_the_last_one_and_the_time_of_all(layouts, read):
    opt = layouts.gaussian(BENT, BENT, -76.1, gradient=2 * GRADIENT).partition(" Job cpu")[0]
    opt += layouts.gaussian(
        WATER, TURN.apply(WATER), -76.2, after=" Optimization completed.\n", gradient=GRADIENT
    )
    link = " Link1:  Proceeding to internal job step number  2.\n"
    energy = read(opt + link + layouts.gaussian(WATER, WATER, -76.0, route="MP2", after=MP2)).labels["energy"]
    assert (energy.levels, energy.costs[0, 0], energy.forces) == (("mp2/6-31g(d)",), 125.0, None)
    assert_allclose(read(opt).labels["energy"].forces[0, 0], -GRADIENT / BOHR, rtol=1e-6)
    with pytest.raises(MfjaxError, match="did not end normally"):
        read(opt + link)


def test_xtb_takes_its_geometry_and_its_own_gradient_from_beside_it(layouts, saved):
    def engrad(energy):
        numbers = "".join(f"{value:.12f}\n" for value in GRADIENT.ravel())
        head = f"# The current total energy in Eh\n#\n {energy}\n#\n"
        return f"{head}# The current gradient\n#\n{numbers}#\n# The atomic numbers\n"

    folder = saved({"a/xtb.out": layouts.xtb(-5.07, DIPOLE, flags="--grad")})
    with pytest.raises(MfjaxError, match=r"in\.xyz is no xyz file beside it"):
        mfjax.read(folder)
    data = mfjax.read(saved({"a/in.xyz": layouts.xyz(WATER), "a/in.engrad": engrad(-5.07)}))
    energy = data.labels["energy"]
    assert (energy.levels, energy.costs[0, 0]) == (("gfn2-xtb",), 0.75)
    assert_allclose(data.positions[0], WATER)
    assert_allclose([energy.values[0, 0], *dipole(data)], [-5.07, *DIPOLE * DEBYE_PER_AU], rtol=1e-6)
    assert_allclose(energy.forces[0, 0], -GRADIENT / BOHR, rtol=1e-6)
    assert mfjax.read(saved({"a/in.engrad": engrad(-5.08)}) / "a/xtb.out").labels["energy"].forces is None
    with pytest.raises(MfjaxError, match="so that file changed"):
        mfjax.read(saved({"a/other.out": layouts.xtb(-5.08, DIPOLE)}))


def test_what_would_be_misread_is_refused(layouts, read):
    for text, cause in [
        (layouts.orca(WATER, -76.2, before=layouts.orca_step(BENT, -76.1)), "several geometries"),
        (layouts.orca(WATER, -76.2, after="EOM-CCSD RESULTS (RHS)"), "EOM-CCSD"),
        (layouts.orca(WATER, -76.2, before="|  2> H : 0 0 0\n"), "H :"),
        (layouts.gaussian(WATER, WATER, -76.0, route="QCISD(T)/6-31G(d)", after=MP2 + CCSD), "QCISD"),
        (
            layouts.gaussian(WATER, WATER, -76.0, route="CCSD(T)/6-31G(d)", after=MP2 + CCSD),
            r"no CCSD\(T\) energy",
        ),
        (layouts.gaussian(WATER, WATER, -76.0, route="ROMP2/6-31G(d)"), "no MP2 energy"),
        (
            layouts.psi4(WATER, -76.0, after="\tDF-MP3 Total Energy (a.u.)   :   -76.21\n"),
            "-76.21, is of a method",
        ),
        (layouts.qchem(WATER, -76.0, after=" QCISD total energy = -76.21\n"), "-76.21, is of a method"),
        (layouts.xtb(-5.0, DIPOLE, flags="--md"), "--md"),
    ]:
        with pytest.raises(MfjaxError, match=f"job.out: .*{cause}"):
            read(text)


def test_no_truncated_output_gives_a_label(layouts, read):
    for text in (
        layouts.orca(WATER, -76.0, gradient=GRADIENT).rpartition("****ORCA")[0],
        layouts.gaussian(WATER, WATER, -76.0, gradient=GRADIENT).rpartition(" Normal")[0],
        layouts.psi4(WATER, -76.0, gradient=GRADIENT).rpartition("***")[0],
        layouts.qchem(WATER, -76.0, gradient=GRADIENT).rpartition(" Total job")[0],
        layouts.xtb(-5.0, DIPOLE, final=WATER).rpartition(" * finished")[0],
    ):
        for size in [*range(70, len(text), 23), len(text)]:
            with pytest.raises(MfjaxError, match=r"job\.out did not end normally"):
                read(text[:size])


def test_a_compressed_output_from_windows(layouts, tmp_path):
    text = layouts.gaussian(WATER, WATER, -76.4, route="B3LYP emp=GD3").replace("\n", " \r\n")
    (tmp_path / "job.log.gz").write_bytes(gzip.compress(text.encode()))
    data = mfjax.read(tmp_path / "job.log.gz")
    assert data.ids == ("job",) and data.labels["energy"].levels == ("b3lyp-d3/6-31g(d)",)
