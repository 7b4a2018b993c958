import subprocess
import sys
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path

import ase.io
import h5py
import numpy as np
import pandas as pd
import pytest
import typer
from ase import Atoms
from tblite.ase import TBLite

import mfjax
from mfjax.cli.fit import fit
from mfjax.cli.options import Command
from mfjax.data.readers.companions import read_like


def cheap(r):
    return 4.0 * (1 - np.exp(-1.9 * (r - 0.72))) ** 2 + 0.05 * np.sin(25 * r)


def dear(r):
    return cheap(r) + 0.3 * r - 30.0


def write_frames(path, lengths, comments):
    Path(path).write_text(
        "".join(f"2\n{c}\nH 0 0 0\nH 0 0 {r}\n" for r, c in zip(lengths, comments, strict=True))
    )


QUERIES = np.array([1.13, 0.71, 0.94])


@pytest.fixture
def files(run):
    lengths = np.random.default_rng(0).permutation(np.linspace(0.6, 1.3, 64))
    write_frames("train.xyz", lengths, [f"id=m{row}" for row in range(64)])
    targets = np.where(np.arange(64) < 20, dear(lengths), np.nan)
    table = pd.DataFrame({"id": [f"m{row}" for row in range(64)], "cheap": cheap(lengths), "dear": targets})
    table[::-1].to_csv("train.csv", index=False)
    write_frames("new.xyz", QUERIES, ['id="=1+1"', "id=007", "id=-3"])
    pd.DataFrame({"cheap": cheap(QUERIES)}).to_csv("new.csv", index=False)


FIT = "fit train.xyz --labels train.csv --levels cheap,dear --unit eV"


@pytest.mark.parametrize("method", ["cokriging", "o-mfml", "delta"])
def test_fit_then_predict(run, files, method):
    assert method in run(f"{FIT} --method {method} -o model.h5")
    with nullcontext() if method == "delta" else pytest.warns(UserWarning, match=r"new\.csv is not read"):
        assert "eV" in run("predict model.h5 new.xyz --labels new.csv -o out.csv")
    table = pd.read_csv("out.csv", dtype={"id": str})
    assert list(table) == ["id", "prediction", "std"]
    assert list(table["id"]) == ["'=1+1", "007", "-3"]
    np.testing.assert_allclose(table["prediction"], dear(QUERIES), atol=0.01)
    assert (np.abs(table["prediction"] - dear(QUERIES)) < 10 * table["std"]).all() and table[
        "std"
    ].max() < 0.01


def test_levels_may_be_repeated_and_an_earlier_output_is_replaced(run, files):
    run("fit train.xyz --labels train.csv --levels cheap --levels dear -o model.h5")
    model = mfjax.multifidelity.load("model.h5")
    assert model.counts == {"cheap": 64, "dear": 20}
    run("predict model.h5 train.xyz -o out.csv")
    run("predict model.h5 new.xyz -o out.csv")
    written = pd.read_csv("out.csv")["prediction"]
    np.testing.assert_allclose(model.predict("new.xyz"), written)
    np.testing.assert_allclose(model.predict(Atoms("H2", [[0, 0, 0], [0, 0, QUERIES[0]]])), written[0])


def test_a_datasets_labels_convert_to_a_table_that_reads_back(run, files):
    data = mfjax.read("train.xyz", levels="cheap,dear", labels="train.csv", unit="eV")
    mfjax.write(data, "data.h5")
    run("convert data.h5 -o long.csv")
    again = mfjax.read("train.xyz", levels="cheap,dear", labels="long.csv").labels["energy"]
    np.testing.assert_array_equal(again.values, data.labels["energy"].values)
    assert again.unit == "eV"


def test_another_programs_hdf5_file_is_never_replaced(run, files):
    with h5py.File("theirs.h5", "w") as file:
        file["energies"] = [1.0]
    with pytest.raises(SystemExit, match="does not know for its own"):
        run(f"{FIT} -o theirs.h5")


def test_the_version_is_the_installed_one(run):
    assert run("--version") == f"mfjax {version('mfjax')}\n"


def test_a_validation_file_needs_only_the_levels_that_are_read(run, files):
    lengths = np.linspace(0.615, 1.275, 12)
    write_frames("validation.xyz", lengths, [f"dear={dear(r)}" for r in lengths])
    run(f"{FIT} --method o-mfml --validation validation.xyz -o model.h5")
    assert mfjax.multifidelity.load("model.h5").counts["dear"] == 32
    with pytest.raises(SystemExit, match=r"validation\.xyz.*'cheap'"):
        run(f"{FIT} --method o-mf-delta --validation validation.xyz -o model.h5")


def test_a_delta_model_asks_for_its_baseline(run, files):
    run(f"{FIT} --method delta -o model.h5")
    with pytest.raises(SystemExit, match=r"new\.xyz.*needs each frame's cheap baseline"):
        run("predict model.h5 new.xyz -o out.csv")
    with pytest.raises(SystemExit, match=r"absent\.xyz is not a file\. Check the path\.$"):
        run("predict model.h5 absent.xyz -o out.csv")
    assert not Path("out.csv").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{FIT} -o ./train.csv", "is also an input"),
        (f"{FIT} -o new.csv", r"not written as \.csv"),
        ("predict model.h5 new.xyz -o train.xyz", "another program.s data"),
        ("predict model.h5 new.xyz -o out.npz", r"not written as \.npz"),
        ("predict model.h5 new.xyz -o train.csv", "another kind of table"),
        ("plan train.xyz --budget 5 -o train.csv", "another kind of table"),
        ("convert train.xyz -o data.h5", "no SQLite database"),
        ("convert train.xyz -o data.csv", "no stored dataset"),
        ("convert train.xyz --part test -o data.csv", "Leave out --part"),
        (f"{FIT} -o .", "is a folder"),
        (f"{FIT} -o train.xyz/model.h5", "cannot be written"),
        (f"{FIT} --method mfl -o model.h5", "mfl"),
        (f"{FIT} --validation-labels new.csv -o model.h5", r"new\.csv labels no frames"),
        ("fit train.xyz -o model.h5", r"train\.xyz: The data holds no labels"),
        ("predict train.xyz new.xyz -o out.csv", r"train\.xyz is .* no HDF5 file"),
    ],
)
def test_refusals(run, files, line, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(SystemExit, match=f"^error: .*{cause}"):
        run(line)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.slow
def test_a_new_process_turns_float64_on_reuses_compilations_and_loads_no_pyscf(run, files, monkeypatch):
    run(f"{FIT} -o model.h5")
    for name in ("JAX_ENABLE_X64", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"):
        monkeypatch.delenv(name)
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "mfjax",
        "predict",
        "model.h5",
        "new.xyz",
        "-o",
        "out.csv",
    ]
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "compiled")
    monkeypatch.setenv("JAX_EXPLAIN_CACHE_MISSES", "1")
    first, imports = (
        subprocess.run(command, check=True, capture_output=True, text=True).stderr for _ in range(2)
    )
    assert "PERSISTENT COMPILATION CACHE MISS" in first and "PERSISTENT COMPILATION CACHE MISS" not in imports
    assert "equinox" in imports and "pyscf" not in imports and "flax" not in imports
    expected = mfjax.multifidelity.load("model.h5").predict(mfjax.read("new.xyz"))
    np.testing.assert_allclose(pd.read_csv("out.csv")["prediction"], expected, atol=1e-8, rtol=0)


def test_a_check_is_overridden_by_name_for_one_command(run, files):
    line = "inspect train.xyz --labels train.csv --levels dear,cheap"
    assert "Correlation" in run(f"{line} --allow order").replace("\n", "")
    for extra, message in [("", "--allow order"), ("--allow all", "Choose from bond-lengths")]:
        with pytest.raises(SystemExit, match=message):
            run(f"{line} {extra}")


@pytest.fixture
def cases(run):
    for path in (Path(__file__).parents[1] / "data" / "readers" / "cases").iterdir():
        Path(path.name).symlink_to(path)


@pytest.mark.parametrize(
    "stated",
    [
        "forces_are_gradients.xyz --gradients",
        "forces_per_bohr.xyz --force-unit hartree/bohr",
        "forces_in_ev.xyz --force-unit eV/A",
    ],
)
def test_options_state_the_forces(run, cases, stated):
    options = "--levels energy --unit hartree"
    with pytest.raises(SystemExit, match=stated.split()[1]):
        run(f"inspect {stated.split()[0]} {options}")
    assert "20 with forces" in run(f"inspect {stated} {options}")
    assert "not read" not in run(f"fit {stated} {options} --length-scale 1 --kernel gaussian -o model.h5")
    right = mfjax.read("forces_right.xyz", levels="energy", forces=True)
    forces = mfjax.multifidelity.load("model.h5").forces(right)
    np.testing.assert_allclose(forces, right.labels["energy"].forces[:, 0], atol=1e-3)


def test_unread_forces_are_mentioned_and_another_keys_are_not_checked(run, cases):
    assert "Add --forces" in run("fit forces_right.xyz --levels energy -o model.h5")
    printed = run("inspect forces_in_ev.xyz --labels cheap.dat --levels column1")
    assert "are not read" in printed and "with forces" not in printed


def test_every_table_is_read(run, files):
    table = pd.read_csv("train.csv")
    for level in ("cheap", "dear"):
        table[["id", level]].dropna().to_csv(f"{level}.csv", index=False)
    tables = "train.xyz --labels dear.csv --labels cheap.csv --levels cheap,dear"
    assert "cheap 64, dear 20" in run(f"inspect {tables}")
    like = mfjax.read("train.xyz", labels="train.csv", levels="cheap,dear")
    held_out = read_like("train.xyz", like, [Path("dear.csv"), Path("cheap.csv")])
    np.testing.assert_array_equal(held_out.labels["energy"].values, like.labels["energy"].values)

    run(f"fit {tables} --method delta -o model.h5")
    table[:50].to_csv("some.csv", index=False)
    table[50:].to_csv("more.csv", index=False)
    run("predict model.h5 train.xyz --labels some.csv --labels more.csv -o out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv")["prediction"][:20], table["dear"][::-1][:20], atol=0.01)
    with pytest.raises(SystemExit, match="is also an input"):
        run("predict model.h5 train.xyz --labels some.csv --labels more.csv -o some.csv")


def test_tables_without_headers_go_by_their_files_names(run, cases):
    tables = "plain.xyz --labels target.dat --labels cheap.dat"
    assert "cheap 20, target 20" in run(f"inspect {tables} --levels cheap,target")
    labels = mfjax.read("plain.xyz", labels=["target.dat", "cheap.dat"], levels="cheap,target").labels
    assert labels["energy"].values[0].tolist() == [-72.19901463, -75.99892398]


def test_a_repeated_option_of_one_value_is_refused():
    (app := typer.Typer()).command(cls=Command)(fit)
    with pytest.raises(mfjax.MfjaxError, match="--validation takes one value"):
        app(["a.xyz", "-o", "model.h5", "--validation", "b.xyz", "--validation", "c.xyz"])


@pytest.mark.slow
def test_forces_from_labels_to_extxyz(run):
    write_frames("frames.xyz", np.linspace(0.6, 1.0, 12), [""] * 12)
    write_frames("new.xyz", [0.83], [""])
    run("label frames.xyz --level gfn1-xtb --level gfn2-xtb:8 --property forces -o data.h5")
    assert "20 with forces" in run("fit data.h5 -o model.h5")
    for _ in range(2):
        run("predict model.h5 new.xyz -o out.extxyz")
    found = ase.io.read("out.extxyz")
    truth = Atoms(found.numbers, found.positions, calculator=TBLite(verbosity=0))
    assert found.get_potential_energy() == pytest.approx(truth.get_potential_energy(), abs=1e-3)
    np.testing.assert_allclose(found.get_forces(), truth.get_forces(), atol=1e-2)
    assert 0 < found.info["std"] < 1e-2

    run("convert data.h5 -o labels.extxyz")
    with pytest.raises(SystemExit, match="holds an mfjax xyz of labels"):
        run("predict model.h5 new.xyz -o labels.extxyz")
    options = "labels.extxyz --levels gfn1_xtb_energy,gfn2_xtb_energy --forces --costs 1,2"
    assert "forces of energy (eV per Å)" in " ".join(
        run(f"curves {options} --draws 1 --methods mfml -o study").split()
    )
