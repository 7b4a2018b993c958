"""The databases are written here with the tables of QH9's own generation scripts."""

import random
import sqlite3
import tracemalloc
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from pyscf import dft, gto

import mfjax
from mfjax import Level, MfjaxError
from mfjax.cli import app
from mfjax.data import qh9_split, read_qh9
from mfjax.data.published import sqlite as databases

STABLE = "id INTEGER NOT NULL PRIMARY KEY, N INTEGER, Z BLOB, pos BLOB, Ham BLOB"
DYNAMIC = (
    "id INTEGER NOT NULL, geo_id INTEGER NOT NULL, N INTEGER, Z BLOB, pos BLOB, "
    "ekin FLOAT, epot FLOAT, etot FLOAT, time FLOAT, Ham BLOB, converged INT"
)
NAME = "b3lyp5/def2-svp"


def write(path, columns, rows):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"CREATE TABLE data ({columns})")
        connection.executemany(f"INSERT INTO data VALUES ({', '.join('?' * len(columns.split(',')))})", rows)
    return path


def change(path, assignment):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"UPDATE data SET {assignment} WHERE id = 8")


def atoms(mol, unit):
    return mol.natm, mol.atom_charges().astype("<i4").tobytes(), mol.atom_coords(unit=unit).tobytes()


@pytest.fixture(scope="module")
def results():
    geometries = ["H 0 0 0; H 0.1 0.2 0.7", "F 0 0 0; H 0.3 0.5 0.7"]
    molecules = [gto.M(atom=atom, basis="def2-svp", verbose=0) for atom in geometries]
    return [(mol, dft.RKS(mol, xc="b3lyp5").run().get_fock()) for mol in molecules]


@pytest.fixture
def stable(tmp_path, results):
    rows = [(7 + row, *atoms(mol, "angstrom"), h.tobytes()) for row, (mol, h) in enumerate(2 * results)]
    return write(tmp_path / "QH9 #1?.db", STABLE, rows)


def test_stable_gives_pyscfs_matrices_and_is_left_untouched(stable, results):
    before = stable.read_bytes()
    data = mfjax.read(stable)
    assert data.ids == ("7", "8", "9", "10")
    assert data.theory == (Level("b3lyp5", "def2-svp", 3, None),)
    for row, (mol, h) in enumerate(2 * results):
        np.testing.assert_array_equal(data.frame(row)[0], mol.atom_charges())
        np.testing.assert_array_equal(data.frame(row)[1], mol.atom_coords(unit="angstrom"))
        np.testing.assert_allclose(data.hamiltonians[NAME][row], h, atol=1e-12)
    assert (stable.read_bytes(), list(stable.parent.iterdir())) == (before, [stable])


def test_rows_come_in_the_order_asked_for_and_others_are_not_read(stable, results):
    change(stable, "Ham = x'00'")
    data = read_qh9(stable, rows=[3, 0, 3], auxbasis="def2-universal-jkfit")
    assert (data.ids, data.theory) == (("10", "7", "10"), (Level.parse(NAME),))
    np.testing.assert_allclose(data.hamiltonians[NAME][2], results[1][1], atol=1e-12)
    for rows in ([4], np.array([0.5]), [], slice(9, None)):
        with pytest.raises(MfjaxError, match="Choose"):
            read_qh9(stable, rows=rows)


@pytest.mark.parametrize(("size", "method"), [("100k", "b3lyp"), ("300k", "b3lyp5")])
def test_dynamic_is_in_bohr_with_blob_ids_and_unconverged_frames(tmp_path, results, size, method):
    mol, h = results[1]
    rows = [
        (
            np.int64(70_000).tobytes(),
            step,
            *atoms(mol, "bohr"),
            0.0,
            0.0,
            0.0,
            0.0,
            matrix.tobytes(),
            step != 1,
        )
        for step, matrix in enumerate([h, np.nan * h, 2 * h])
    ]
    path = write(tmp_path / f"QH9Dynamic_{size}.db", DYNAMIC, rows)
    data = mfjax.read(path)
    assert data.ids == ("70000:0", "70000:1", "70000:2")
    np.testing.assert_allclose(data.positions[2], mol.atom_coords(unit="angstrom"), atol=1e-8)
    matrices = data.hamiltonians[f"{method}/def2-svp"]
    assert matrices.mask.tolist() == [True, False, True]
    np.testing.assert_allclose(matrices[2], 2 * h, atol=1e-12)

    renamed = path.rename(tmp_path / "mine.sqlite")
    with pytest.raises(MfjaxError, match="State the method"):
        mfjax.read(renamed)
    assert read_qh9(renamed, rows=[1], method="pbe0").hamiltonians["pbe0/def2-svp"].sizes.tolist() == [0]


def test_a_store_is_written_once_and_never_replaces_another_file(stable, results, tmp_path):
    store = tmp_path / "cache" / "qh9.h5"
    assert read_qh9(stable, rows=[2], store=store).ids == ("9",)
    written = store.stat()
    data = read_qh9(stable, rows=[1], store=store, auxbasis="def2-universal-jkfit")
    assert (data.ids, data.theory, len(mfjax.read(store))) == (("8",), (Level.parse(NAME),), 4)
    np.testing.assert_allclose(data.hamiltonians[NAME][0], results[1][1], atol=1e-12)
    change(stable, "id = 80")
    with pytest.raises(MfjaxError, match="not made from this database"):
        read_qh9(stable, store=store)
    assert (store.stat().st_ino, store.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)
    with pytest.raises(MfjaxError, match="mfjax never writes"):
        mfjax.write(data, stable)


def test_matrices_are_streamed_and_a_full_disk_is_refused(tmp_path, monkeypatch):
    cells = 8, np.full(8, 6, "<i4").tobytes(), np.arange(24.0).tobytes(), np.eye(112).tobytes()
    path = write(tmp_path / "large.db", STABLE, ((row, *cells) for row in range(200)))
    monkeypatch.setattr("mfjax.data.store._MATRICES_PER_WRITE", 3)
    tracemalloc.start()
    try:
        matrices = mfjax.read(path).hamiltonians[NAME]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < matrices.values.nbytes / 4
    np.testing.assert_array_equal(matrices[199], np.eye(112))
    monkeypatch.setattr(databases.shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    with pytest.raises(MfjaxError, match="larger disk"):
        mfjax.read(path)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("Ham = substr(Ham, 1, 99)", "Hamiltonian in row 1 has 99 bytes where 2888"),
        ("Ham = NULL", "Hamiltonian in row 1 has 0 bytes"),
        (f"Ham = x'{np.tri(19).tobytes().hex()}'", "row 1 is not finite and symmetric"),
        ("pos = substr(pos, 1, 24)", "geometry in row 1"),
        ("N = 3", "atoms in row 1"),
        ("Z = x'1100000001000000'", "Frame 8 has an element beyond"),
    ],
    ids=["truncated", "missing", "asymmetric", "positions", "count", "chlorine"],
)
def test_a_damaged_row_is_refused_and_leaves_no_store(stable, assignment, message):
    change(stable, assignment)
    with pytest.raises(MfjaxError, match=f"QH9 #1.*{message}"):
        read_qh9(stable, store=stable.with_name("store.h5"))
    assert list(stable.parent.iterdir()) == [stable]


def test_other_files_are_refused_by_name(stable, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.execute("CREATE TABLE prices (name, price)")
    write(tmp_path / "narrow.db", "a, b", [(1, 2)])
    write(tmp_path / "numbers.db", "a, b, c, d, e", [range(5)])
    write(tmp_path / "empty.db", STABLE, [])
    (tmp_path / "cut.db").write_bytes(stable.read_bytes()[:5000])
    (tmp_path / "page.db").write_text("<html>The download has failed.</html>")
    messages = {"shop": "neither a QH9", "narrow": "layouts", "numbers": "layouts", "empty": "no rows"}
    for name, message in (messages | {"cut": "SQLite cannot read", "page": "no SQLite database"}).items():
        with pytest.raises(MfjaxError, match=rf"{name}\.db: .*{message}"):
            mfjax.read(tmp_path / f"{name}.db")


def test_the_id_split_has_the_published_sizes_and_rows(tmp_path):
    path = write(tmp_path / "QH9Stable.db", STABLE, ((row, 3, b"", b"", None) for row in range(130_831)))
    split = qh9_split(path, "id")
    assert [len(split[part]) for part in ("train", "validation", "test")] == [104_664, 13_083, 13_084]
    assert np.sort(split["test"])[:3].tolist() == [11, 24, 31]
    assert len(np.unique(np.concatenate(list(split.values())))) == 130_831


def test_the_ood_split_is_by_size(tmp_path):
    rows = [(row, size, b"", b"", None) for row, size in enumerate([23, 20, 22, 3, 21, 29])]
    path = write(tmp_path / "QH9Stable.db", STABLE, rows)
    split = {part: rows.tolist() for part, rows in qh9_split(path, "ood").items()}
    assert split == {"train": [1, 3], "validation": [2, 4], "test": [0, 5]}
    with pytest.raises(MfjaxError, match=r"no split 'mol'\. Choose id or ood"):
        qh9_split(path, "mol")


def test_the_dynamic_splits_have_the_published_sizes_and_seeds(tmp_path):
    rows = [(0, 0, 3, b"", b"", *[None] * 6)] * 99_900
    path = write(tmp_path / "QH9Dynamic_100k.db", DYNAMIC, rows)
    steps, molecules = qh9_split(path, "geo"), qh9_split(path, "mol")
    assert [len(part) for part in steps.values()] == [79_920, 9_990, 9_990]
    assert [len(part) for part in molecules.values()] == [79_900, 9_900, 10_100]
    np.testing.assert_array_equal(
        steps["test"][10:20], 100 + np.random.RandomState(199).permutation(100)[90:]
    )
    order = list(range(999))
    random.Random(43).shuffle(order)
    assert set(molecules["test"] // 100) == set(order[898:])
    with pytest.raises(MfjaxError, match="not whole trajectories"):
        qh9_split(write(tmp_path / "cut.db", DYNAMIC, rows[:150]), "geo")


def test_convert_stores_a_part_at_a_fitted_level(stable, tmp_path):
    def convert(options):
        app(["convert", str(stable), "-o", str(tmp_path / "out.h5"), *options.split()], standalone_mode=False)

    for options, message in [("--part train", "both the split"), ("--split id --part all", "no part 'all'")]:
        with pytest.raises(MfjaxError, match=message):
            convert(options)
    convert("--split id --part train --auxbasis def2-universal-jkfit")
    data = mfjax.read(tmp_path / "out.h5")
    assert data.ids == tuple(str(7 + row) for row in qh9_split(stable, "id")["train"])
    assert data.theory == (Level.parse(NAME),)
    with pytest.raises(MfjaxError, match="may hold labels"):
        convert("")
