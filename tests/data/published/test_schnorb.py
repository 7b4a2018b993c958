"""The databases are written here by ASE, from PySCF's matrices put in ORCA's order by their labels."""

import base64
import json
import pickle
import sqlite3
from contextlib import closing

import ase.db
import numpy as np
import pytest
from ase import Atoms
from pyscf import dft, gto

import mfjax
from mfjax import Level, MfjaxError
from mfjax.data import read_schnorb, schnorb_split

WATER = Atoms("OHH", [[0.1, 0, 0], [0.8, 0.5, 0.4], [-0.5, 0.7, -0.3]])
ORCA = ["", "z", "x", "y", "z^2", "xz", "yz", "x2-y2", "xy"]


def molecule(atoms):
    return gto.M(
        atom=list(zip(atoms.numbers.tolist(), atoms.positions, strict=True)), basis="def2-svp", verbose=0
    )


def as_orca(mol, matrix):
    labels = mol.ao_labels(fmt=False)
    keys = [(atom, "spd".index(shell[-1]), shell, ORCA.index(part)) for atom, _, shell, part in labels]
    order = sorted(range(mol.nao), key=keys.__getitem__)
    return matrix[np.ix_(order, order)].round(6).astype(np.float32)


def write(path, atoms, *entries):
    with ase.db.connect(path) as database:
        for entry in entries:
            database.write(atoms, data=entry)
    return path


def execute(path, statement, values=()):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement, values)


@pytest.fixture(scope="module")
def solver():
    return dft.RKS(molecule(WATER), xc="pbe").run()


@pytest.fixture(scope="module")
def entry(solver):
    matrices = {"hamiltonian": solver.get_fock(), "overlap": solver.get_ovlp()}
    return {name: as_orca(solver.mol, matrix) for name, matrix in matrices.items()}


def test_matrices_come_in_pyscfs_order(tmp_path, solver, entry):
    noisy = entry["hamiltonian"] + np.float32(2e-5) * (np.tri(24) - np.tri(24).T).astype(np.float32)
    path = write(tmp_path / "water.db", WATER, entry, entry | {"hamiltonian": 2 * noisy})
    before, fock = path.read_bytes(), solver.get_fock()
    data = mfjax.read(path)
    assert (data.ids, data.theory) == (("0", "1"), (Level.parse("pbe/def2-svp"),))
    np.testing.assert_array_equal(data.positions[1], WATER.positions)
    np.testing.assert_allclose(data.hamiltonians["pbe/def2-svp"][0], fock, atol=2e-6)
    np.testing.assert_allclose(
        read_schnorb(path, rows=[1, 0]).hamiltonians["pbe/def2-svp"][0], 2 * fock, atol=5e-6
    )
    assert path.read_bytes() == before


@pytest.mark.parametrize("encoding", ["lists", "base64"])
def test_older_encodings_of_the_data_are_read(tmp_path, entry, encoding):
    path = write(tmp_path / "water.db", WATER, entry, {})
    old = {name: matrix.tolist() for name, matrix in entry.items()}
    for name, matrix in entry.items() if encoding == "base64" else ():
        old[name] = base64.b64encode(matrix.tobytes()).decode()
        old |= {f"_shape_{name}": matrix.shape, f"_dtype_{name}": "float32"}
    execute(path, "UPDATE systems SET data = ? WHERE id = 2", [json.dumps(old)])
    matrices = read_schnorb(path).hamiltonians["pbe/def2-svp"]
    np.testing.assert_array_equal(matrices[1], matrices[0])


def test_the_overlap_of_every_element_passes_in_orcas_order_alone(tmp_path):
    atoms = Atoms("HCNOFH", 1.5 * np.random.default_rng(0).standard_normal((6, 3)))
    mol = molecule(atoms)
    overlap = mol.intor("int1e_ovlp")
    right = as_orca(mol, overlap)
    # A copy of the basis whose contraction coefficients are all positive gives the same matrices.
    signs = np.repeat([np.sign(mol.bas_ctr_coeff(i)[0, 0]) for i in range(mol.nbas)], np.diff(mol.ao_loc))
    assert signs.min() == -1
    entries = [
        {"hamiltonian": m, "overlap": m} for m in (right, as_orca(mol, overlap * np.outer(signs, signs)))
    ]
    matrices = read_schnorb(write(tmp_path / "right.db", atoms, *entries)).hamiltonians["pbe/def2-svp"]
    np.testing.assert_allclose([matrices[0], matrices[1]], [overlap, overlap], atol=1e-6)
    signs = np.where(["dxz" in label for label in mol.ao_labels()], -1, 1)
    shells = np.r_[:7, 8:11, 7, 11 : mol.nao]  # carbon as s s p s p d
    spoiled = [overlap, as_orca(mol, overlap * np.outer(signs, signs)), right[np.ix_(shells, shells)]]
    for index, wrong in enumerate(spoiled):
        with pytest.raises(MfjaxError, match="does not fit its geometry in ORCA's orbital order"):
            read_schnorb(write(tmp_path / f"{index}.db", atoms, {"hamiltonian": right, "overlap": wrong}))


def test_rows_without_def2_svp_matrices_are_refused(tmp_path, entry):
    path = write(
        tmp_path / "water.db", WATER, {"hamiltonian": np.eye(7), "overlap": np.eye(7)}, {}, entry, entry
    )
    execute(path, "UPDATE systems SET data = substr(data, 1, 999) WHERE id = 3")
    execute(path, "UPDATE systems SET data = ? WHERE id = 4", [pickle.dumps(entry)])
    for row, message in enumerate(["a matrix of shape", *3 * ["no readable hamiltonian"]]):
        with pytest.raises(MfjaxError, match=rf"water\.db: Row {row} holds {message}"):
            read_schnorb(path, rows=[row])


@pytest.mark.parametrize(
    ("formula", "count", "n_train"),
    [
        ("OH2", 4_900, 500),
        ("C2OH6", 30_000, 25_000),
        ("C3O2H4", 26_978, 25_000),
        ("C4N2O2H4", 30_000, 25_000),
    ],
)
def test_the_split_is_qhnets(tmp_path, formula, count, n_train):
    path = write(tmp_path / "md17.db", Atoms(formula), {})
    with pytest.raises(MfjaxError, match="there are 1"):
        schnorb_split(path)
    counter = f"WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {count})"
    execute(path, f"{counter} INSERT INTO systems (id) SELECT i FROM n")
    split = schnorb_split(path)
    assert [len(split[part]) for part in ("train", "validation", "test")] == [
        n_train,
        500,
        count - n_train - 500,
    ]
    np.testing.assert_array_equal(
        np.concatenate(list(split.values())), np.random.RandomState(42).permutation(count)
    )


def test_another_molecule_has_no_split(tmp_path):
    with pytest.raises(MfjaxError, match="Only water, ethanol"):
        schnorb_split(write(tmp_path / "md17.db", Atoms("CH4"), {}))
