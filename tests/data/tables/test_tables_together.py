"""The units of tables, several tables at once, and the tables that mfjax writes."""

from pathlib import Path

import numpy as np
import pytest
from ase import units
from hypothesis import example, given
from hypothesis import strategies as st

import mfjax
from mfjax import Dataset, Labels, MfjaxError
from mfjax.cli.convert import convert
from mfjax.data.tables.jobs import read_jobs, write_jobs
from mfjax.data.tables.parsing import plain_number

CASES = Path(__file__).parent / "cases"
KCAL = units.kcal / units.mol


@pytest.fixture
def read(tmp_path):
    def read_texts(levels, unit=None, **tables):
        (tmp_path / "frames.xyz").write_text("1\nid=a\nHe 0 0 0\n1\nid=b\nHe 0 0 0\n")
        for name, text in tables.items():
            (tmp_path / f"{name}.csv").write_text(text, encoding="utf-8")
        paths = [tmp_path / f"{name}.csv" for name in tables]
        return mfjax.read(tmp_path / "frames.xyz", levels=levels, labels=paths, unit=unit).labels["energy"]

    return read_texts


def test_a_column_of_units_is_read_in_any_case():
    data = mfjax.read(CASES / "plain.xyz", labels=CASES / "units_column.csv", levels="energy", unit="eV")
    assert data.labels["energy"].values[0, 0] == pytest.approx(-2068.036, abs=1e-3)


@pytest.mark.parametrize(
    ("table", "level", "factor"),
    [
        ("id,E [kcal/mol]\na,1\nb,2\n", "E", KCAL),
        ("id,E [kcal/mol]\na,1\nb,2\n", "E [kcal/mol]", KCAL),
        ("E / kcal mol⁻¹\n1\n2\n", "e", KCAL),
        ("id  E (kcal mol-1)\na 1\nb 2\n", "E", KCAL),
        ("id;CCSD(T) (Hartree)\na;1\nb;2\n", "ccsd(t)", units.Hartree),
        ("id,energy(a.u.)\na,1\nb,2\n", "energy", units.Hartree),
        ("id,E_meV\na,1\nb,2\n", "E_meV", 1e-3),
        ("id,E\n,(Eh)\na,1\nb,2\n", "E", units.Hartree),
        (",meV\nid,E\na,1\nb,2\n", "E", 1e-3),
        ("id,E,E_Unit\na,1,meV\nb,0.002,EV\n", "E", 1e-3),
        ("ID,LEVEL,VALUE,UNIT\na,hf,1,meV\nb,hf,2,meV\n", "hf", 1e-3),
        ("id,level,energy (meV)\na,hf,1\nb,hf,2\n", "hf", 1e-3),
        ("id,B3LYP/6-31G(d)\na,1\nb,2\n", "B3LYP/6-31G(d)", 1),
        ("id,E_Au\na,1\nb,2\n", "E_Au", 1),
    ],
)
def test_a_stated_unit_is_honoured(read, table, level, factor):
    np.testing.assert_allclose(read([level], "eV", table=table).values[:, 0], [factor, 2 * factor])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("id,E (eV/atom)\na,1\nb,2\n", "Cannot convert eV/atom"),
        ("id,E (eV),unit\na,1,Eh\nb,2,Eh\n", "in hartree and in eV"),
        ("Energies in kcal/mol\nid,E\na,1\nb,2\n", "title speaks of kcal/mol"),
    ],
)
def test_a_unit_that_cannot_be_honoured_is_refused(read, table, cause):
    with pytest.raises(MfjaxError, match=cause):
        read("E", "eV", table=table)


def test_tables_without_headers_are_levels_by_their_files_names():
    tables = [CASES / "target.dat", CASES / "cheap.dat"]
    labels = mfjax.read(CASES / "plain.xyz", labels=tables, levels="cheap,target").labels["energy"]
    np.testing.assert_array_equal(labels.values.T, [np.loadtxt(table) for table in tables[::-1]])
    with pytest.raises(MfjaxError, match=r"target\.dat and .*cheap\.dat both give column1 .* file's name"):
        mfjax.read(CASES / "plain.xyz", labels=tables, levels="column1")


@pytest.mark.parametrize(
    ("levels", "remedy"),
    [
        (None, "list target and cheap in --levels, cheapest first"),
        ("column1,column1", "list target and cheap in --levels, cheapest first"),
        ("column1,column2", "Choose from target; cheap"),
        ("column1,target", "Choose from target; cheap"),
        ("target", "its only column of labels 'cheap'"),
    ],
)
def test_no_table_is_dropped(levels, remedy):
    with pytest.raises(MfjaxError, match=remedy):
        mfjax.read(CASES / "plain.xyz", labels=[CASES / "target.dat", CASES / "cheap.dat"], levels=levels)


def test_convert_says_why_it_keeps_its_earlier_table(tmp_path):
    data = Dataset.from_frames([2], np.zeros((1, 1, 3))).with_labels("e", Labels.from_array([[1.0]], ["hf"]))
    mfjax.write(data, tmp_path / "data.h5")
    convert(tmp_path / "data.h5", tmp_path / "data.csv")
    with pytest.raises(MfjaxError, match="exists, and may hold labels"):
        convert(tmp_path / "data.h5", tmp_path / "data.csv")


@pytest.mark.parametrize(
    "tables",
    [
        {"one": "id,high (meV)\nb,4000\na,3000\n", "two": "low\n1\n2\n"},
        {"one": "id,low,high\na,1,3\n", "two": "id,level,value\nb,high,4\nb,low,2\na,low,1\n"},
        {"low": "b 2.0\na 1.0\n", "high": "id,energy,seconds\na,3.0,0.5\nb,4.0,0.5\n"},
    ],
)
def test_each_table_gives_what_it_has(read, tables):
    np.testing.assert_allclose(read("low,high", "eV", **tables).values, [[1, 3], [2, 4]])


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ("id,other\na,1\n", r"two\.csv: No column is named 'low' or 'high'"),
        ("id,low\na,1\n", r"one\.csv, .*two\.csv: No column is named 'high'"),
        ("id,low (eV),high (eV)\nb,2.1,4\n", r"one\.csv and .*two\.csv both give low for frame b"),
        ("id,high\na,3\n", r"two\.csv: high has no unit"),
    ],
)
def test_tables_that_do_not_fit_together_are_named(read, second, cause):
    with pytest.raises(MfjaxError, match=cause):
        read("low,high", one="id,low (eV)\na,1\nb,2\n", two=second)


def test_a_damaged_workbook_is_named(tmp_path):
    (tmp_path / "cut.xlsx").write_bytes(b"PK\x03\x04")
    with pytest.raises(MfjaxError, match=r"cut\.xlsx: It is damaged"):
        mfjax.read(CASES / "plain.xyz", labels=tmp_path / "cut.xlsx", levels="e")


AWKWARD = ["-60_a", "=x", "'=x", "'x", "x", "007", "7", "-3", "'-3", "a,b", 'a"b', "nan", "method", "eV", "@"]
LEVELS = ["hf/sto-3g", "b3lyp/6-31g(d,p)", "energy", "=dear", "E (eV)", "basis"]
NAMES = st.sampled_from(AWKWARD) | st.text("'=-+,;.\"#/ aA01", min_size=1, max_size=4).filter(
    lambda name: name == name.strip()
)


@given(
    st.none() | st.lists(NAMES, min_size=6, max_size=15, unique=True),
    st.lists(st.sampled_from(LEVELS), min_size=1, max_size=3, unique=True),
    st.integers(0, 99),
)
@example(AWKWARD, LEVELS, 0)
@example(None, LEVELS[:1], 1)
def test_what_convert_writes_reads_back(tmp_path_factory, ids, levels, seed):
    folder, random = tmp_path_factory.mktemp("converted"), np.random.default_rng(seed)
    count = len(ids or range(6))
    data = Dataset.from_frames([2], np.zeros((count, 1, 3)), ids=ids)
    for name, unit in (("energy", "hartree"), ("gap", None)):
        values = random.normal(size=(count, len(levels))) * 10.0 ** random.integers(-8, 8)
        gaps = random.random(values.shape) < 0.3
        gaps[[0, -1]], gaps[2] = seed % 2, False
        data = data.with_labels(name, Labels.from_array(np.where(gaps, np.nan, values), levels, unit=unit))
    mfjax.write(data, folder / "data.h5")
    convert(folder / "data.h5", folder / "data.csv")
    for line in (folder / "data.csv").read_text().splitlines():
        first = line.split(",")[0].strip('"')
        assert not first.startswith(tuple("=+-@")) or plain_number(first) is not None
    for name, labels in data.labels.items():
        for table in (folder / "data.csv", data.table()):
            again = mfjax.read(folder / "data.h5", labels=table, levels=levels, property=name).labels[name]
            np.testing.assert_array_equal(again.values, labels.values)
            assert (again.levels, again.unit) == (labels.levels, labels.unit)
    jobs = {level: list(data.ids) for level in levels}
    write_jobs(folder / "jobs.csv", jobs)
    assert read_jobs(folder / "jobs.csv", data) == jobs
