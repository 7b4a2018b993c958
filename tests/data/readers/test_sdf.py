"""Records of sdf files, in the V2000 layout."""

import pytest

import mfjax
from mfjax.errors import MfjaxError


def record(title, symbols, *, more="", data="", code=0, dimensions="3D"):
    atoms = "".join(
        f"{row:10.4f}{0.5:10.4f}{0:10.4f} {symbol:<3} 0{code if row == 0 else 0:3}  0\n"
        for row, symbol in enumerate(symbols)
    )
    head = (
        f"{title}\n  program 0505261000{dimensions}\n\n{len(symbols):3}  1  0  0  0  0  0  0  0  0999 V2000\n"
    )
    return f"{head}{atoms}  1  2  1  0\n{more}M  END\n{data}$$$$\n"


def test_every_record_is_a_frame_with_its_state_and_data(tmp_path):
    (tmp_path / "set.sdf").write_text(
        record("anion", "OH", more="M  CHG  1   1  -1\n", data=">  <hf>  (1)\n-75.3\n\n")
        + record("triplet", "NH", more="M  RAD  1   1   3\n")
        + record("cation", "OH", code=3, data="> <hf>\n-74.9\n\n")
    )
    data = mfjax.read(tmp_path / "set.sdf", levels="hf")
    assert data.ids == ("anion", "triplet", "cation")
    assert (data.charges.tolist(), data.spins.tolist()) == ([-1, 0, 1], [0, 2, 0])
    assert data.positions[1].tolist() == [[0, 0.5, 0], [1, 0.5, 0]] and data.numbers[1].tolist() == [7, 1]
    assert data.labels["energy"].values[[0, 2], 0].tolist() == [-75.3, -74.9]


def test_a_folder_names_its_frames_after_its_files(tmp_path):
    (tmp_path / "a.sdf").write_text(record("", "FH"))
    (tmp_path / "b.sdf").write_text(record("", "FH") * 2)
    assert mfjax.read(tmp_path).ids == ("a", "b:0", "b:1")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (record("flat", "FH", dimensions="2D"), "two dimensions"),
        (record("methanol", "CO"), "hydrogens are left out"),
        (record("new", "FH").replace("V2000", "V3000"), "V2000"),
        (record("short", "FH")[:110], "cut short"),
    ],
)
def test_refusals_name_the_record(tmp_path, text, cause):
    (tmp_path / "set.sdf").write_text(record("fine", "FH") + text)
    with pytest.raises(MfjaxError, match=f"Record 2: .*{cause}"):
        mfjax.read(tmp_path / "set.sdf")
