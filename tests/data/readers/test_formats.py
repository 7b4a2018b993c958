"""One small set of molecules, saved in every format that `mfjax.read` takes."""

import gzip
import io
import pickle
import tarfile
import zipfile
from pathlib import Path

import ase.db
import ase.io
import numpy as np
import pandas as pd
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.singlepoint import SinglePointCalculator
from hypothesis import given
from hypothesis import strategies as st
from pyscf import gto

import mfjax
from mfjax import MfjaxError
from mfjax.data import limits
from mfjax.data.tables.jobs import read_jobs, write_jobs
from mfjax.data.units import parse_seconds
from mfjax.workflows.inspection import inspect

ENERGIES = [-2.5, -1.25, -4.125]


@pytest.fixture
def frames(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = [molecule(name) for name in ("H2O", "OH", "CH4")]
    for atoms, energy, charge, multiplicity in zip(made, ENERGIES, (0, -1, 0), (1, 1, 3), strict=True):
        atoms.set_initial_magnetic_moments(None)
        atoms.info = {"charge": charge, "multiplicity": multiplicity}
        atoms.set_cell([30, 30, 30])
        atoms.pbc = True
        atoms.calc = SinglePointCalculator(atoms, energy=energy, forces=atoms.positions + 1)
    return made


def as_text(atoms):
    stream = io.StringIO()
    ase.io.write(stream, atoms, format="extxyz")
    return stream.getvalue().encode()


def save(frames, kind):
    members = {
        f"set/m{number}.xyz": as_text(atoms) for number, atoms in zip((10, 9, 2), frames[::-1], strict=True)
    }
    members["__MACOSX/set/._m2.xyz"] = b"\0"
    if kind in ("extxyz", "traj"):
        ase.io.write(f"a.{kind}", frames)
    elif kind == "xyz.gz":
        Path("a.xyz.gz").write_bytes(gzip.compress(as_text(frames)))
    elif kind == "db":
        for atoms in frames:
            ase.db.connect("a.db").write(atoms, data=atoms.info)
    elif kind == "zip":
        with zipfile.ZipFile("a.zip", "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
    else:
        for name, content in members.items():
            Path("a.folder", name).parent.mkdir(parents=True, exist_ok=True)
            Path("a.folder", name).write_bytes(content)
        with tarfile.open("a.tar.gz", "w:gz") as archive:
            archive.add("a.folder")
    return Path(f"a.{kind}")


def check(data, frames):
    for row, atoms in enumerate(frames):
        np.testing.assert_array_equal(data.frame(row)[0], atoms.numbers)
        np.testing.assert_allclose(data.frame(row)[1], atoms.positions, atol=1e-7)
    assert (data.charges.tolist(), data.spins.tolist()) == ([0, -1, 0], [0, 0, 2])


@pytest.mark.parametrize("kind", ["extxyz", "xyz.gz", "traj", "db", "zip", "tar.gz", "folder", "objects"])
def test_every_format_gives_the_same_frames_labels_and_forces(kind, frames):
    data = mfjax.read(frames if kind == "objects" else save(frames, kind), levels="Energy", forces=True)
    check(data, frames)
    labels = data.labels["energy"]
    assert labels.values[:, 0].tolist() == ENERGIES and labels.unit is None
    np.testing.assert_allclose(labels.forces[1, 0, :2], frames[1].positions + 1, atol=1e-7)
    assert (data.ids == ("m2", "m9", "m10")) == (kind in ("zip", "tar.gz", "folder"))


@pytest.mark.parametrize("kind", ["extxyz", "xyz.gz", "traj", "db", "zip", "tar.gz"])
def test_a_truncated_file_is_refused_by_name(kind, frames):
    path = save(frames, kind)
    path.write_bytes(path.read_bytes()[: -60 if kind == "extxyz" else path.stat().st_size // 2])
    with pytest.raises(MfjaxError, match=path.name):
        mfjax.read(path)


def test_pyscf_molecules_and_dataframes(frames):
    mols = [
        gto.M(
            atom=list(zip(a.symbols, a.positions / 0.52917721092, strict=True)), unit="bohr", charge=q, spin=s
        )
        for a, q, s in zip(frames, (0, -1, 0), (0, 0, 2), strict=True)
    ]
    check(mfjax.read(mols), frames)
    assert len(mfjax.read(mols[0])) == len(mfjax.read(frames[0])) == 1
    table = pd.DataFrame({"e": ENERGIES}, index=["a", "b", "c"])
    held = mfjax.read(table.assign(structure=pd.Series(mols, table.index, object)), levels="e")
    assert held.ids == ("a", "b", "c") and held.labels["energy"].values[:, 0].tolist() == ENERGIES
    mfjax.write(held.without_labels(), "a.h5")
    assert (
        mfjax.read("a.h5", labels=table[::-1], levels="e").labels["energy"].values[:, 0].tolist() == ENERGIES
    )
    for source, message in [
        (Atoms("Cu", cell=[2.5] * 3, pbc=True), "periodic"),
        ([1], "is no frame"),
        (table, "one column"),
    ]:
        with pytest.raises(MfjaxError, match=message):
            mfjax.read(source)


def test_a_shared_calculator_lends_its_results_to_no_other_frame(frames):
    frames[0].calc = frames[1].calc
    assert mfjax.read(frames, levels="energy").labels["energy"].mask[:, 0].tolist() == [False, True, True]


def test_npz_with_stated_units_and_an_array_of_objects(frames):
    positions = np.float32([frames[0].positions, 1.1 * frames[0].positions])
    arrays = {
        "z": frames[0].numbers,
        "R": positions,
        "E": [[1.0], [2.0]],
        "F": positions,
        "note": np.array([{}, {}]),
    }
    np.savez("a.npz", r_unit="Bohr", e_unit="kcal/mol", **arrays)
    data = mfjax.read("a.npz", levels="E", unit="kJ/mol", forces=True)
    np.testing.assert_allclose(data.positions, 0.529177 * positions, rtol=1e-6)
    np.testing.assert_allclose(data.labels["energy"].values[:, 0], [4.184, 8.368])
    np.testing.assert_allclose(data.labels["energy"].forces[:, 0], 4.184 / 0.529177 * positions, rtol=1e-6)
    mfjax.write(mfjax.read("a.npz", levels="E"), "a.h5")
    for name in ("a.npz", "a.h5"):
        with pytest.raises(MfjaxError, match="orces"):
            mfjax.read(name, forces=True)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize("name", ["a.npz", "a.traj", "a.h5", "a.db", "a.pkl", "b.npz"])
def test_nothing_is_unpickled(name, frames):
    Path(name).write_bytes(b"PickleTrajectory" * name.endswith("traj") + pickle.dumps(Trap()))
    np.savez("b.npz", z=np.array([Trap()]), R=np.array([Trap()]))
    with pytest.raises(MfjaxError, match=name):
        mfjax.read(name)
    assert not Path("unpickled").exists()


def test_an_archive_is_never_unpacked(frames, tmp_path):
    Path("inner").mkdir()
    with zipfile.ZipFile("inner/a.zip", "w") as archive:
        archive.writestr("../outside.xyz", as_text(frames[0]))
    assert mfjax.read("inner/a.zip").ids == ("outside",)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["a.zip"]


def test_input_past_the_limits_is_refused_before_it_is_read(frames, monkeypatch):
    Path("a.xyz").write_text("1001\n\nH 0 0 0\n")
    with pytest.raises(MfjaxError, match="1,001 atoms, and the limit is 1,000"):
        mfjax.read("a.xyz")
    monkeypatch.setattr(limits, "MOST_FRAMES", 2)
    for kind in ("extxyz", "zip"):
        with pytest.raises(MfjaxError, match="over 2 frames"):
            mfjax.read(save(frames, kind))


def test_the_public_samples(shared_data):
    folder = shared_data / "formats"
    pyrrole = mfjax.read(folder / "dsgdb9nsd_000212_restored.xyz", levels="U0", unit="eV")
    assert (pyrrole.ids, pyrrole.n_atoms.item(), pyrrole.positions[0, 0, 0]) == (("gdb_212",), 13, 2.1997e-6)
    assert pyrrole.labels["energy"].values.item() == pytest.approx(-249.387499 * 27.211386)
    both = mfjax.read(folder, levels="gap", property="gap")
    assert both.labels["gap"].values[:, 0].tolist() == [0.3796, 0.2469]
    md17 = mfjax.read(folder / "md17_ethanol_sgdml.npz", levels="E", forces=True)
    assert len(md17) == 2000 and md17.labels["energy"].values[1, 0] == pytest.approx(-97208.37630464)
    assert md17.labels["energy"].forces[0, 0, 0, 0] == pytest.approx(1.45172974)
    methane = mfjax.read(folder / "schnetpack_test_qm9.db", levels="energy_U0")
    assert (len(methane), methane.labels["energy"].unit) == (20, "hartree")
    assert methane.labels["energy"].values[0, 0] == -40.47893
    with pytest.raises(MfjaxError, match=r"nuclear_charges has the shape \(10,\) and coords \(10, 12, 3\)"):
        mfjax.read(folder / "rmd17_benzene_10frames.npz")


@pytest.mark.slow
def test_qm7s_archive_and_headerless_table(shared_data):
    archive, table = shared_data / "qm7/qm7_xyz.tar.gz", shared_data / "qm7/hof_qm7.txt"
    data = mfjax.read(archive, labels=table, levels="column3,column2")
    assert (len(data), data.ids[1], data.n_atoms[1]) == (7101, "0002", 8)
    assert data.labels["energy"].values[1].tolist() == [-730.835894942, -711.117]
    assert inspect(data)[0].fault is None


@given(
    st.permutations(["Species:S:1", "POS:R:3", "forces:R:3", "tag:I:1", "initial_charges:R:1"]),
    st.integers(0, 99),
)
def test_extxyz_columns_in_any_order(tmp_path_factory, columns, seed):
    positions, path = np.random.default_rng(seed).normal(size=3), tmp_path_factory.mktemp("xyz") / "a.xyz"
    cells = {"S": "Na", "P": " ".join(map(str, positions)), "f": "7 8 9", "t": "3", "i": "1.0"}
    path.write_text(
        f"1\nPROPERTIES={':'.join(columns)}\n{' '.join(cells[column[0]] for column in columns)}\n"
    )
    data = mfjax.read(path)
    assert (data.numbers.item(), data.charges.item(), data.positions[0, 0].tolist()) == (
        11,
        1,
        positions.tolist(),
    )


@given(
    st.lists(
        st.text("=+-@'\",;aé1", min_size=1, max_size=4).filter(lambda s: s[0] != "'"),
        min_size=1,
        max_size=4,
        unique=True,
    )
)
def test_any_ids_survive_a_list_of_jobs(tmp_path_factory, ids):
    path, data = (
        tmp_path_factory.mktemp("jobs") / "a.csv",
        mfjax.Dataset.from_frames([2], np.zeros((len(ids), 1, 3)), ids=ids),
    )
    write_jobs(path, {"hf/6-31g(d,p)": ids})
    assert read_jobs(path, data) == {"hf/6-31g(d,p)": ids}
    assert not pd.read_csv(path, dtype=str)["id"].str.match("[=@]").any()


@given(
    st.floats(1e-3, 1e9), st.sampled_from([("", 1), (" s", 1), ("min", 60), ("H", 3600), (" days", 86400)])
)
def test_durations(value, unit):
    assert parse_seconds(f"{value}{unit[0]}") == value * unit[1]
