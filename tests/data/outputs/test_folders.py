"""Many outputs: levels, frames, gaps, and the files that lie beside them."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

import mfjax
from mfjax.cli import app
from mfjax.data.readers import jobs
from mfjax.errors import MfjaxError, MissingLevelError

GRADIENT = np.array([[0.011, -0.022, 0.003], [-0.015, 0.004, 0.002], [0.004, 0.018, -0.005]])
DIPOLE = np.array([0.5, 0.7, -0.2])
TURN = Rotation.from_rotvec([0.4, -1.1, 0.7])
LEVELS = ("hf/sto-3g", "pbe0/cc-pvtz")


def water(n):
    return np.array([[0.1, 0.2, 0.3], [1.0 + 0.01 * n, 0.25, 0.35], [-0.15, 1.1, 0.5]])


@pytest.fixture
def cheap(layouts):
    return lambda n, **more: layouts.orca(water(n), -75 - n / 100, **{"keywords": "HF STO-3G"} | more)


@pytest.fixture
def dear(layouts):
    """In another orientation."""
    vectors = {"gradient": TURN.apply(GRADIENT), "dipole": TURN.apply(DIPOLE)}
    return lambda n: layouts.qchem(TURN.apply(water(n)) + 2, -76 - n / 100, **vectors)


@pytest.fixture
def two_levels(saved, cheap, dear):
    return saved({f"low/conf{n}.out": cheap(n) for n in (1, 2, 10)} | {"high/conf2.out": dear(2)})


@pytest.mark.parametrize(
    ("low", "high", "name"),
    [
        ("low/conf{}.out", "high/conf{}.log", "conf{}"),
        ("low/conf{}/orca.out", "high/conf{}/job.out", "conf{}"),
        ("conf{}/hf.out", "conf{}/dft.out", "conf{}"),
        ("low/conf{}.out", "high/{}_other.out", "conf{}"),
        ("conf{}_hf.out", "conf{}_dft.out", "conf{}_hf"),
    ],
)
def test_levels_join_and_their_vectors_turn(saved, cheap, dear, low, high, name):
    data = mfjax.read(
        saved({low.format(n): cheap(n) for n in (1, 2, 10)} | {high.format(n): dear(n) for n in (2, 10)})
    )
    energy = data.labels["energy"]
    assert data.ids == tuple(map(name.format, (1, 2, 10))) and energy.levels == LEVELS
    assert_allclose(energy.values, [[-75.01, np.nan], [-75.02, -76.02], [-75.1, -76.1]])
    assert_allclose(data.positions, [water(1), water(2), water(10)])
    assert_allclose(energy.forces[1, 1], -GRADIENT / 0.52917721, atol=1e-6)
    assert_allclose([data.labels[f"dipole_{axis}"].values[1, 0] for axis in "xyz"], DIPOLE, atol=1e-4)
    assert data.labels["dipole_x"].levels == LEVELS[1:]


def test_geometries_outrank_names_that_were_dealt_anew(saved, cheap, dear):
    data = mfjax.read(saved({"a/1.out": cheap(1), "a/2.out": cheap(2), "b/1.out": dear(2)}))
    assert_allclose(data.labels["energy"].values[:, 1], [np.nan, -76.02])


def test_one_name_for_two_frames_is_refused(saved, cheap, dear):
    with pytest.raises(MfjaxError, match=r"a/1\.out and b/1\.out have one name, but their geometries differ"):
        mfjax.read(saved({"a/1.out": cheap(1), "a/2.out": cheap(2), "b/1.out": dear(7)}))
    with pytest.raises(MfjaxError, match="charges or multiplicities differ"):
        mfjax.read(saved({"a/1.out": cheap(7, state=(0, 3))}))
    with pytest.raises(MfjaxError, match="second output"):
        mfjax.read(saved({"a/1.out": cheap(7), "a/1.log": cheap(7)}))


def test_levels_are_picked_by_folder_or_by_theory(two_levels, saved, dear):
    energy = mfjax.read(two_levels, levels="high,HF/STO-3G", unit="eV").labels["energy"]
    assert energy.levels == ("high", "HF/STO-3G")
    assert_allclose(energy.values[energy.mask.all(axis=1)], [[-76.02 * 27.211386, -75.02 * 27.211386]])
    assert list(mfjax.read(two_levels, levels="high", property="dipole_z").labels) == ["dipole_z"]
    with pytest.raises(MissingLevelError, match=r"Choose from .*hf/sto-3g"):
        mfjax.read(two_levels, levels="mp2")
    with pytest.raises(MfjaxError, match="low mixes levels"):
        mfjax.read(saved({"low/stray.out": dear(1)}), levels="low")


def test_folders_at_one_theory_are_levels_only_if_they_repeat_jobs(saved, cheap):
    data = mfjax.read(
        saved({f"{folder}/{n}.out": cheap(n + add) for folder, add in (("a", 0), ("b", 5)) for n in (1, 2)})
    )
    assert data.ids == ("a/1", "a/2", "b/1", "b/2") and data.labels["energy"].levels == LEVELS[:1]
    data = mfjax.read(saved({f"b/{n}.out": cheap(n, seconds=1) for n in (1, 2)}))
    assert data.ids == ("1", "2") and data.labels["energy"].levels == ("b", "a")


def test_names_outrank_times(saved, cheap):
    folder = saved(
        {"a/w.out": cheap(1, keywords="CCSD(T) STO-3G", seconds=1), "b/w.out": cheap(1, seconds=9)}
    )
    data = mfjax.read(folder)
    assert data.ids == ("w",) and data.labels["energy"].levels == ("hf/sto-3g", "ccsd(t)/sto-3g")


def test_failed_jobs_are_named_gaps_and_other_files_are_passed_over(two_levels, saved, cheap, dear, layouts):
    saved(
        {
            "high/conf1.out": dear(1)[:-200],
            "high/conf10.out": "",
            "low/conf3.out": cheap(3, after="SCF NOT CONVERGED AFTER 125 CYCLES"),
            "low/conf1.inp": "! HF STO-3G\n",
            "low/conf1.gbw": "\0\1",
            "low/conf1.xyz": layouts.xyz(water(1)),
            "low/conf1_trj.xyz": layouts.xyz(water(1)),
            "low/slurm-7.out": "started\n",
        }
    )
    for levels in (None, "low,high"):
        with pytest.warns(UserWarning) as caught:
            data = mfjax.read(two_levels, levels=levels)
        assert [str(warning.message) for warning in caught] == [
            "These hold no output of a known program: high/conf10.out.",
            "These jobs leave gaps: high/conf1.out did not end normally, low/conf3.out did not converge.",
        ]
        assert data.ids == ("conf1", "conf2", "conf3", "conf10")
        assert data.labels["energy"].mask.tolist() == [[1, 0], [1, 1], [0, 0], [1, 0]]


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_archives(two_levels, tmp_path, kind):
    data = mfjax.read(shutil.make_archive(str(tmp_path / "packed"), kind, tmp_path, "runs"))
    assert data.table().equals(mfjax.read(two_levels).table()) and data.ids == ("conf1", "conf2", "conf10")


def test_xyz_files_beside_outputs_are_still_read(two_levels, saved, layouts, tmp_path):
    saved({"frame.xyz": layouts.xyz(water(5), "gap=3.5")})
    with pytest.warns(UserWarning, match="The xyz files in"):
        assert mfjax.read(two_levels).ids == ("frame",)
    assert mfjax.read(two_levels, levels="gap").labels["energy"].values.tolist() == [[3.5]]
    assert len(mfjax.read(two_levels, levels="low")) == 3


def test_a_table_labels_the_outputs_frames(two_levels, tmp_path):
    (tmp_path / "gaps.csv").write_text("id,gw\nconf10.out,3\nconf1.out,1\nconf2.out,2\n")
    data = mfjax.read(two_levels, labels=tmp_path / "gaps.csv", levels="gw", property="gap")
    assert data.labels["gap"].values[:, 0].tolist() == [1, 2, 3]


def test_convert_stores_them(two_levels, tmp_path):
    result = CliRunner().invoke(app, ["convert", str(two_levels), "-o", str(tmp_path / "data.h5")])
    assert result.exit_code == 0, result.output
    assert mfjax.read(tmp_path / "data.h5").table().equals(mfjax.read(two_levels).table())


def test_without_the_extra(two_levels, monkeypatch):
    monkeypatch.setattr(jobs, "find_spec", lambda name: None)
    with pytest.raises(MfjaxError, match="Install mfjax's extra `outputs`"):
        mfjax.read(two_levels)


def test_any_other_file_is_told_what_is_read(saved):
    folder = saved({"job.gjf": "%chk=job.chk\n#P HF\n"})
    for path in (folder, folder / "job.gjf"):
        with pytest.raises(MfjaxError, match="mfjax reads xyz, extxyz and sdf files; outputs of ORCA"):
            mfjax.read(path)
