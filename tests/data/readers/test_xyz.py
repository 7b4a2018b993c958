import ase.io
import numpy as np
import pytest
from ase import Atoms
from hypothesis import given
from hypothesis import strategies as st

import mfjax
from mfjax import MfjaxError

WATER = "O 0 0 0\nH 0 0.76 0.59\nH 0 -0.76 0.59\n"
CLEAN = f"3\nid=a low=-1.5 high=-2.5\n{WATER}2\nid=007 low=-0.5\nH 0 0 0\nF 0 0 0.92\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "frames.xyz").write_bytes(text.encode())
        return mfjax.read(tmp_path / "frames.xyz", **options)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN.replace("0.59\n2", "0.59\n\n2") + "\n\n",
        CLEAN.replace(" ", "\t").rstrip(),
        CLEAN.replace("low=", "LOW = "),
        CLEAN.replace("\nH ", "\n 1 ").replace("\nF ", "\n9 ").replace("0.92", "9.2D-1"),
        CLEAN.replace("-1.5", '"-0.15D+01"').replace("id=007", "id='007' high=nan"),
        CLEAN.replace("id=007", "Bob's run, done: id=007 high="),
    ],
)
def test_frames_as_people_save_them(read, text):
    data = read(text, levels=["low", "high"], unit="Eh")
    assert data.ids == ("a", "007")
    assert data.numbers.tolist() == [[8, 1, 1], [1, 9, 0]]
    assert data.positions[1, 1, 2] == 0.92
    assert data.labels["energy"].unit == "hartree"
    np.testing.assert_array_equal(data.labels["energy"].values, [[-1.5, -2.5], [-0.5, np.nan]])


@given(st.integers(0, 2**32 - 1))
def test_what_ase_writes_is_read_back(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    frames = [
        Atoms(rng.integers(1, 100, n), rng.normal(size=(n, 3)), info={"e": rng.normal(), "note": "a b=c"})
        for n in rng.integers(1, 5, 3)
    ]
    path = tmp_path_factory.mktemp("xyz") / "frames.extxyz"
    ase.io.write(path, frames)
    data = mfjax.read(path, levels=["e"])
    for row, atoms in enumerate(frames):
        np.testing.assert_array_equal(data.frame(row)[0], atoms.numbers)
        np.testing.assert_allclose(data.frame(row)[1], atoms.positions, atol=1e-8)
        assert data.labels["energy"].values[row, 0] == atoms.info["e"]


def test_forces_before_positions_are_not_coordinates(read):
    data = read("1\nproperties=species:S:1:forces:R:3:pos:R:3\nHe 9 9 9 1 2 3\n")
    assert data.positions.tolist() == [[[1, 2, 3]]]


@pytest.mark.parametrize(
    ("comment", "charge", "spin"),
    [
        ("", 0, 0),
        ("charge=1", 1, 1),
        ("Charge=0.0 multiplicity=3", 0, 2),
        ("total_charge=-2, mult=3", -2, 2),
        ("charge=1,mult=2", 1, 1),
        ("charge: -1 multiplicity: 4", -1, 3),
        ("0 1", 0, 0),
        ("spin=1", 0, 0),
        ("spin=2", 0, 2),
        ("charge=-1 spin=2", -1, 1),
    ],
)
def test_charge_and_spin(read, comment, charge, spin):
    data = read(f"3\n{comment}\n{WATER}")
    assert (data.charges[0], data.spins[0]) == (charge, spin)


def test_a_box_is_fine_and_a_crystal_is_refused(read):
    assert len(read(f'3\nLattice="20 0 0 0 20 0 0 0 20" pbc="T T T"\n{WATER}')) == 1
    with pytest.raises(MfjaxError, match="periodic"):
        read(f'3\nLattice="3 0 0 0 3 0 0 0 3" pbc="T T T"\n{WATER}')


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no frames"),
        (f"3\n1 2\n{WATER}", "may be a charge and a multiplicity"),
        (CLEAN[:-11], "line 6 is cut short"),
        ("2" + CLEAN[1:], "Line 5 should hold a frame's atom count"),
        (CLEAN.replace("F 0", "Qq 0"), "Frame 1, from line 6: 'Qq' is no element"),
        (CLEAN.replace("0.92", "nan"), "Frame 007 has a coordinate"),
        (CLEAN.replace("0.92", "0,92"), "Frame 1"),
        (CLEAN.replace("007", "a"), "'a' is repeated"),
        (CLEAN.replace("-0.5", "failed"), "'failed' at frame 007, key low"),
        (CLEAN.replace("low", "mid"), r"No frame has the key 'low'.*mid"),
        (CLEAN.replace("id=a", "multiplicity=2"), "cannot have multiplicity 2"),
        (CLEAN.replace("id=a", "charge=0.5"), "not a whole number"),
        (CLEAN.replace("id=a", "Properties=species:S:1:xyz:R:3"), "species and pos"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, text, cause):
    with pytest.raises(MfjaxError, match=f"frames.xyz: .*{cause}"):
        read(text, levels=["low"])


def test_public_files_read_as_ase_reads_them(shared_data):
    path = shared_data / "qm7b" / "test.extxyz"
    data, last = mfjax.read(path, levels=["ccsdt_ccpvdz"]), ase.io.read(path, -1)
    assert len(data) == 700
    np.testing.assert_array_equal(data.frame(699)[1], last.positions)
    assert data.labels["energy"].values[-1, 0] == last.info["ccsdt_ccpvdz"]


def test_forces_are_read_by_level_and_survive_the_store(tmp_path):
    header = "Properties=species:S:1:pos:R:3:{}:R:3 low=1 high_energy=2"
    path = tmp_path / "forces.xyz"
    path.write_text(
        f"1\n{header.format('Forces_low')}\nH 0 0 0 1 2 3\n"
        f"2\n{header.format('high_forces')}\nH 0 0 0 4 5 6\nH 0 0 1 7 8 9\n"
    )
    assert mfjax.read(path, levels="low,high_energy").labels["energy"].forces is None
    mfjax.write(mfjax.read(path, levels="low,high_energy", unit="eV", forces=True), tmp_path / "data.h5")
    labels = mfjax.read(tmp_path / "data.h5", unit="meV").labels["energy"]
    assert labels.force_mask.tolist() == [[True, False], [False, True]]
    np.testing.assert_allclose(labels.forces[labels.force_mask][:, :, 0], [[1000, 0], [4000, 7000]])

    path.write_text(f"1\n{header.format('forces')}\nH 0 0 0 1 2 3\n")
    assert mfjax.read(path, levels="low", forces=True).labels["energy"].forces.ravel().tolist() == [1, 2, 3]
    with pytest.raises(mfjax.MfjaxError, match="LEVEL_forces"):
        mfjax.read(path, levels="low,high_energy", forces=True)
