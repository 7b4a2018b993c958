import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mfjax
from mfjax import MfjaxError
from mfjax.data.tables.parsing import parse_numbers

EXPECTED = [[-1.5, -2.25], [-3.5, np.nan], [1234.5, 6.0]]
CLEAN = "id,def2-SVP,def2-TZVP\na,-1.5,-2.25\nb,-3.5,\nc,1234.5,6\n"
LONG = "id,level,value\nc,hf,9.0\nc,def2-TZVP,6\na,def2-SVP,-1.5\n"
LONG += "a,def2tzvp,-2.25\nb,def2-SVP,-3.5\nc,def2-SVP,1234.5\n"
NAMELESS = "def2-SVP,def2-TZVP\n-1.5,-2.25\n-3.5,\n1234.5,6\n"


@pytest.fixture
def read(tmp_path):
    def read_text(table, comments=("id=a", "id=b", "id=c"), levels=("def2svp", "def2tzvp")):
        (tmp_path / "frames.xyz").write_text("".join(f"1\n{comment}\nHe 0 0 0\n" for comment in comments))
        (tmp_path / "table.csv").write_bytes(table.encode())
        data = mfjax.read(tmp_path / "frames.xyz", levels=levels, labels=tmp_path / "table.csv")
        return data.labels["energy"].values

    return read_text


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        NAMELESS,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1\u00a0234"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("-3.5,", "-3.5,nan").replace(",", "   "),
        LONG,
        "By level of theory\n\n" + LONG.replace(",", ";").replace(".", ",").replace("value", "E"),
        LONG.replace("value", "energy,seconds").replace("\n", ",0.5\n").replace("seconds,0.5", "seconds"),
        "Energies at def2-SVP,,\n\n" + CLEAN + ",,\n\n",
        CLEAN.replace("b,", "\nb,").replace("-3.5,", "−3.5,#N/A"),
        'def2-TZVP,note,name,def2-SVP\n6,"x, y",c,1234.5\n-2.25,,a,-1.5\n1,,z,1\n,,b,-3.5\n',
    ],
)
def test_tables_as_people_save_them(read, table):
    np.testing.assert_array_equal(read(table), EXPECTED)


def test_a_long_table_of_methods_bases_and_properties(read):
    table = "Method,Basis,property,id,value\nHF,DZ,gap,a,9\nHF,DZ,energy,b,2\nMP2,DZ,energy,b,3\n"
    assert read(table, levels=["hf/dz", "mp2/dz"])[1].tolist() == [2, 3]


def test_a_workbook_with_a_title_gaps_and_another_sheet(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    rows = [["Energies, at def2-SVP"], [], [None, "id", "def2-SVP", "def2-TZVP"], [None, "c", 1234.5, 6], []]
    sheet = book.create_sheet("Data")
    for row in [*rows, [None, "a", "-1.5", -2.25], [None, "b", -3.5, "#N/A"]]:
        sheet.append(row)
    book.save(tmp_path / "table.xlsx")
    read(CLEAN)
    data = mfjax.read(tmp_path / "frames.xyz", levels="def2svp,def2tzvp", labels=tmp_path / "table.xlsx")
    np.testing.assert_array_equal(data.labels["energy"].values, EXPECTED)


def test_a_table_may_cover_some_frames(read):
    np.testing.assert_array_equal(read("id,e\nc,3\na,1\n", levels=["e"]), [[1], [np.nan], [3]])


@pytest.mark.parametrize(
    ("comments", "column", "cells"),
    [
        (["name=a", "name=b", "name=c"], "id", "c a b"),
        (["a", "b", "c"], "name", "c a b"),
        (["id=a", "id=b", "id=c"], "file", "runs/c.log runs/a.log runs/b.log"),
        (["", "", ""], "id", "003 001 002"),
        (["", "", ""], "frame", "2 0 1"),
        (["id=a", "id=b", "id=c"], "", "2 0 1"),
        (["id=H2O", "id=HF", "id=NH3"], "id", "NH3 H2O HF"),
    ],
)
def test_shuffled_rows_find_their_frames(read, comments, column, cells):
    rows = "".join(f"{cell},{value}\n" for cell, value in zip(cells.split(), [3, 1, 2], strict=True))
    assert read(f"{column},hf\n{rows}", comments=comments, levels=["hf"]).tolist() == [[1], [2], [3]]


def test_a_column_that_might_be_shuffled_frame_numbers_is_refused(read):
    with pytest.raises(MfjaxError, match="'rank' looks like frame numbers"):
        read("rank,e\n3,1\n1,2\n2,3\n", levels=["e"])


@pytest.mark.parametrize("table", ["id,e\n2,3\n0,1\n", "id,e\n3,3\n1,1\n2,\n", "e\n1\n\n3\n"])
def test_frames_without_ids_are_counted(read, table):
    np.testing.assert_array_equal(read(table, comments=[""] * 3, levels=["e"]), [[1], [np.nan], [3]])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "No column is named 'def2svp'"),
        (CLEAN.replace("TZVP", "QZVP"), "No column is named 'def2tzvp'. Choose from id, def2-SVP, def2-QZVP"),
        (CLEAN.replace("id,", "def2-SVP,"), "Two columns"),
        (CLEAN.replace("-3.5", "failed"), "'failed' at line 3, column def2-SVP"),
        (CLEAN.replace(",6", ',"1,234"').replace("-2.25", "2"), "'1,234' at line 4"),
        (CLEAN.replace("1234.5", '"1,234"'), "'1,234' at line 4"),
        ("id;def2-SVP;def2-TZVP\na;1,5;1\nb;2,5;1\nc;1.234;1", "'1.234' at line 4"),
        (CLEAN.replace("1234.5", '"1,5"'), "'1,5' at line 4"),
        (CLEAN.split("\n")[0], "no rows under the header"),
        (CLEAN.replace("b,", "a,"), "'a' is on two rows"),
        (CLEAN.replace("b,", "B,"), "'B' matches no frame"),
        (CLEAN.replace("-3.5,", "-3,5,1"), "Give every row the header's columns"),
        (LONG + "a,def2svp,1.0\n", "'a' is on two rows"),
        (LONG.replace("TZVP", "QZVP").replace("tzvp", "qzvp"), "No row has the level 'def2tzvp'"),
        (CLEAN.replace("a,-1.5", "a,").replace(",", " "), "Line 2 has too few cells"),
        (CLEAN.partition("\n")[2], "Give it a header"),
        (NAMELESS + "1,2\n", "4 rows for 3 frames"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, table, cause):
    with pytest.raises(MfjaxError, match=f"table.csv: .*{cause}"):
        read(table)


@given(st.lists(st.floats(allow_infinity=False), min_size=1, max_size=4))
def test_numbers_survive_printing_with_either_decimal_mark(values):
    cells = list(map(repr, values))
    np.testing.assert_array_equal(parse_numbers(cells, str), values)
    commas = [cell.replace(".", ",") for cell in cells]
    np.testing.assert_array_equal(parse_numbers(commas, str, decimal_comma=True), values)


@pytest.mark.parametrize(
    ("comments", "table", "cause"),
    [
        (
            ["id=m1", "id=m2", "id=m10"],
            "file,e\nrun1_sp.log,1\nrun10_sp.log,3\nrun2_sp.log,2\n",
            "'file' looks like the frames' names in another order",
        ),
        (["", "", ""], "id,e\nm3,3\nm1,1\nm2,2\n", "They have no names"),
        (["", "", ""], "e,f\n\n1,1\n2,2\n", "2 rows for 3 frames"),
        (["", "", ""], "e\n\n1\n2\n", "2 rows for 3 frames"),
    ],
)
def test_rows_that_might_be_misplaced_are_refused(read, comments, table, cause):
    with pytest.raises(MfjaxError, match=cause):
        read(table, comments=comments, levels=["e"])


@pytest.mark.parametrize(
    ("comments", "table", "level"),
    [
        (["id=1", "id=2", "id=3"], ",mol,e\n1,2.xyz,2.5\n2,3.xyz,3.5\n3,1.xyz,1.5\n", "e"),
        (["step=10", "step=20", "step=30"], "cycles,mult,e\n11,1,1.5\n9,1,2.5\n10,1,3.5\n", "e"),
        (["", "", ""], "id,e\nm1,1.5\nm2,2.5\nm10,3.5\n", "e"),
        (["", "", ""], "1,5;0\n2,5;0\n3,5;0\n", "column1"),
        (["", "", ""], "6-31G(d,p);f\n1,5;0\n2,5;0\n3,5;0\n", "6-31g(d,p)"),
        (["", "", ""], "# e f\n1.5 0\n2.5 0\n3.5 0\n", "e"),
        (["", "", ""], "# e,f\n1.5,0,\n2.5,0,\n3.5,0,\n", "e"),
        (["", "", ""], "id,level,value,unit\n3,e,3.5,eV\n1,f,NaN,eV\n1,e,1500,meV\n2,e,2.5,eV\n", "e"),
    ],
)
def test_other_columns_and_marks_do_not_mislead(read, comments, table, level):
    np.testing.assert_allclose(read(table, comments=comments, levels=[level])[:, 0], [1.5, 2.5, 3.5])


def test_a_sorted_dataframe_joins_by_its_index(read, tmp_path):
    read(NAMELESS, comments=[""] * 3)
    table = pd.DataFrame({"e": np.float32([0.3, np.nan, 0.1])})
    for labels in (table, table.sort_values("e")):
        data = mfjax.read(tmp_path / "frames.xyz", levels="e", labels=labels)
        np.testing.assert_array_equal(data.labels["energy"].values, table)
