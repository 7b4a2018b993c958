"""Rows find their frames by name, are refused, or have nothing to go by but their position."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mfjax
from mfjax import MfjaxError

CASES = Path(__file__).parent / "cases"
CONFORMERS, WORDS, NAMELESS = "id=conf1 id=conf2 id=conf10", "id=water id=Benzene id=urea", "a=1 a=1 a=1"


@pytest.fixture
def read(tmp_path):
    def read_rows(comments, table):
        """The labels `e`, from a DataFrame or from rows with spaces between them."""
        (tmp_path / "frames.xyz").write_text("".join(f"1\n{c}\nHe 0 0 0\n" for c in comments.split()))
        if isinstance(table, str):
            (tmp_path / "table.csv").write_text("\n".join(table.split()))
            table = tmp_path / "table.csv"
        return mfjax.read(tmp_path / "frames.xyz", levels="e", labels=table).labels["energy"].values[:, 0]

    return read_rows


def test_outputs_listed_by_a_shell_find_their_conformers():
    data = mfjax.read(CASES / "conformers", labels=CASES / "conformers.csv", levels="energy")
    energies = dict(zip(data.ids, data.labels["energy"].values[:, 0], strict=True))
    assert (energies["conf2"], energies["conf11"]) == (-75.99820777, -75.99101281)


@pytest.mark.parametrize(
    ("comments", "table"),
    [
        (CONFORMERS, "anything,e conf10_sp.out,3 conf1_sp.out,1 conf2_sp.out,2"),
        (CONFORMERS, "id,e sp/opt_CONF10.log,3 sp/opt_CONF1.log,1 sp/opt_CONF2.log,2"),
        (CONFORMERS, "conformer,e 10,3 1,1 2,2"),
        (CONFORMERS, "anything,e 010,3 001,1 002,2"),
        (CONFORMERS, "ID,e 10.0,3 1.0,1 2.0,2"),
        (CONFORMERS, "anything,e run1,1 run2,2 run10,3"),
        ("id=a_opt id=b_opt id=c_opt", "anything,e c,3 a,1 b,2"),
        (WORDS, "anything,e UREA,3 WATER,1 BENZENE,2"),
        (WORDS, "id,e urea,3 Water,1 benzene,2"),
        (WORDS, "day,e 2024-03-01,1 2024-01-01,2 2024-02-01,3"),
        (WORDS, "time,e 12s,1 5s,2 7s,3"),
        (WORDS, "gap,e nan,1 2e-3,2 1e-3,3"),
        ("id=CO id=Co id=N2", "id,e N2,3 CO,1 Co,2"),
        ("t=0.5 t=1.0 t=1.5", "time,e 1.50,3 5e-1,1 1,2"),
        ("id=m2 id=m0 id=m1", ",e 0,1 1,2 2,3"),
        (NAMELESS, "id,e 2.0,3 0.0,1 1.0,2"),
        (NAMELESS, "id,e 3.000000e+00,3 1.000000e+00,1 2.000000e+00,2"),
        (CONFORMERS, "path,e conf1/orca.out,1 conf10/orca.out,3 conf2/orca.out,2"),
        (CONFORMERS, r"x,e C:\runs\conf10\sp\,3 C:\runs\conf1\sp\,1 C:\runs\conf2\sp\,2"),
        (WORDS, "file,e runs/urea/OUTCAR,3 runs/water/OUTCAR,1 runs/Benzene/OUTCAR,2"),
        ("id=a/1 id=a/2 id=b/1", "x,e runs/b/1.out,3 runs/a/1.out,1 runs/a/2.out,2"),
        ("rank=2 rank=3 rank=1", "frame,e 1,1 2,2 3,3"),
        ("rank=2 rank=3 rank=1", "Rank,e 1,3 2,1 3,2"),
        ("time=2 time=4 time=6", "Time(fs),e 6,3 2,1 4,2"),
        ("smiles=O smiles=C smiles=N", "smiles,e N,3 O,1 C,2"),
        ("id=88101 id=88102 id=88103", "job_id,e 88103,3 88101,1 88102,2"),
        (NAMELESS, "frame,e 0,1 10,2 100,3"),
        (NAMELESS, "No.,e 3,3 1,1 2,2"),
        (NAMELESS, "smiles,e O,1 c1ccccc1,2 NC(N)=O,3"),
    ],
)
def test_rows_find_their_frames(read, comments, table):
    assert read(comments, table).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("comments", "table", "cause"),
    [
        ("id=train_1 id=train_2 id=train_3", "id,e test_1,1 test_2,2 test_3,3", "matches no frame"),
        ("id=c1_opt id=c2_opt id=c3_opt", "x,e c3_sp,3 c1_sp,1 c2_sp,2", "names in another order"),
        ("id=30 id=60 id=90", "id,e -30,1 -60,2 -90,3", "matches no frame"),
        ("id=phi_30 id=phi_60", "id,e phi_-30,1 phi_-60,2", "matches no frame"),
        ("id=c1 id=c2 id=c3", "rank,e 3,1 1,2 2,3", "names in another order"),
        ("id=c1 id=c3 id=c7", "index,e 7,3 1,1 3,2", "names in another order"),
        ("id=c3 id=c1 id=c2", "id,e 1,1 2,2 3,3", "counts the rows"),
        ("id=2 id=0 id=1", ",e 0,1 1,2 2,3", "counts the rows"),
        (WORDS, "x,e urea,3 water,1 benzol,2", "names in another order"),
        (WORDS, "x,e CH4N2O,3 H2O,1 C6H6,2", "match no frame"),
        ("mol=a mol=a mol=b", "x,e b,3 a,1 a,2", "names in another order"),
        (NAMELESS, "x,e conf1.out,1 conf10.out,3 conf2.out,2", "They have no names"),
        (NAMELESS, "x,e 2,3 ,2 0,1", "frame numbers in another order"),
        (NAMELESS, "x,e c1_t7,1 c10_t5,3 c2_t9,2", "They have no names"),
        (NAMELESS, "id,e 103,3 101,1 102,2", "frame numbers in another order"),
        (NAMELESS, "path,e conf1/orca.out,1 conf10/orca.out,3 conf2/orca.out,2", "They have no names"),
        (NAMELESS, "frame,e 0,1 100,3 20,2", "frame numbers in another order"),
        (NAMELESS, "job_id,e 2,3 0,1 5,2", "frame numbers in another order"),
        (NAMELESS, "name,e 300K,3 100K,1 200K,2", "They have no names"),
        (CONFORMERS, "job_id,e b_sp,1 c_sp,2 a_sp,3", "match no frame"),
        ("id=T100 id=T200 id=T300", "T,e 300K,3 100K,1 200K,2", "names in another order"),
        ("i=0 i=10 i=20", "step,e 20,3 0,1 10,2", "call it i"),
        ("id=1,rank=2 id=2,rank=3 id=3,rank=1", "rank,e 2,1 3,2 1,3", "both the frames' names and their key"),
        (NAMELESS, "id,e 1,1 2,2", "from 0 or from 1"),
    ],
)
def test_a_column_that_could_name_the_frames_otherwise_is_refused(read, comments, table, cause):
    with pytest.raises(MfjaxError, match=cause):
        read(comments, table)


@pytest.mark.parametrize("comments", [NAMELESS, CONFORMERS])
@pytest.mark.parametrize(
    "column",
    [
        "time 1.5ps 0.5ps 1.0ps",
        "T 300K 100K 200K",
        "x 2s 1s 7s",
        "x 3m12s 1m11s 2m50s",
        "host node31 node2 node1",
        "job_id 88123 88120 88131",
        "point_group C2v Cs D2h",
        "canonical_smiles O C=O CC",
    ],
)
def test_a_column_about_something_else_is_passed_over(read, comments, column):
    header, *cells = column.split()
    assert read(comments, pd.DataFrame({header: cells, "e": [1.0, 2.0, 3.0]})).tolist() == [1, 2, 3]


def test_phrases_are_names_unless_they_are_remarks(read):
    table = pd.DataFrame({"compound": ["tert butanol", "acetic acid", "Diethyl Ether"], "e": [3.0, 1.0, 2.0]})
    assert read("id=acetic_acid id=diethyl_ether id=tert-butanol", table).tolist() == [1, 2, 3]
    with pytest.raises(MfjaxError, match="match no frame"):
        read(WORDS, table)
    assert read(WORDS, table.rename(columns={"compound": "Notes"})).tolist() == [3, 1, 2]
    with pytest.raises(MfjaxError, match="match no frame"):
        read(WORDS, pd.DataFrame({"note": ["urea ran", "water failed", "dry benzene"], "e": [3.0, 1.0, 2.0]}))


def test_a_row_without_a_label_shows_where_the_count_starts(read):
    np.testing.assert_array_equal(read(NAMELESS, "id,e 1,1 2,2 0,"), [np.nan, 1, 2])
    np.testing.assert_array_equal(read(NAMELESS, "id,e 1,1 2,2 3,"), [1, 2, np.nan])


def test_the_index_of_a_sample_names_no_frame(read):
    assert read(WORDS, pd.DataFrame({"e": [1.0, 2.0, 3.0]}, index=[17, 0, 2])).tolist() == [1, 2, 3]


def test_benzenes_own_table_joins_by_time(shared_data):
    frames, levels = shared_data / "benzene/benzene_multifidelity.npz", "ZINDO,def2-TZVP"
    joined = mfjax.read(frames, labels=shared_data / "benzene/energies.csv", levels=levels)
    expected = mfjax.read(frames, levels=levels).labels["energy"].values
    np.testing.assert_allclose(joined.labels["energy"].values, expected, atol=1e-6)
