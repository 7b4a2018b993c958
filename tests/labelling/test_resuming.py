"""An output is carried on only while it agrees with the input, and other people's files are left alone."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import mfjax
from mfjax import Dataset, MfjaxError
from mfjax.data import Labels

FRAMES = Dataset.from_frames([1, 1], [[[0, 0, 0], [0, 0, r]] for r in (0.6, 0.7, 0.8)])
FORCES = np.arange(18.0).reshape(3, 1, 2, 3)


def imported(values=(-1.1, -1.2, -1.3), unit="hartree", forces=FORCES):
    labels = Labels.from_array(np.array(values)[:, None], ["exact"], unit=unit, forces=forces)
    return FRAMES.with_labels("energy", labels)


def run(data, path, level="hf/sto-3g", **options):
    return mfjax.label(data, level, output=path, workers=1, shuffle=False, **options)


@pytest.mark.parametrize(
    ("edited", "cause"),
    [
        (imported((-1.1, -1.2000001, -1.3)), "changed the exact energy of frame 1"),
        (imported(unit="eV"), "changed the exact energy of frame 0"),
        (imported(forces=-FORCES), "changed the exact energy's forces"),
        (imported(forces=None), "removed the exact energy's forces"),
        (imported((-1.1, -1.2, np.nan), forces=None), "removed the exact energy of frame 2"),
        (FRAMES, "removed the exact energy of frame 0"),
    ],
)
def test_a_corrected_or_removed_label_is_never_kept(edited, cause, tmp_path):
    path = tmp_path / "data.h5"
    run(imported(), path, "hf/sto-3g:1")
    before = path.read_bytes()
    with pytest.raises(MfjaxError, match=cause):
        run(edited, path)
    assert path.read_bytes() == before
    assert run(mfjax.read(path), path).labels["energy"].mask.all()


def test_the_same_labels_in_another_unit_carry_on(tmp_path):
    run(imported(), tmp_path / "data.h5", "hf/sto-3g:1")
    converted = FRAMES.with_labels("energy", imported().labels["energy"].to("eV"))
    energy = run(converted, tmp_path / "data.h5").labels["energy"].to("hartree")
    np.testing.assert_allclose(energy.values[:, 0], [-1.1, -1.2, -1.3])
    assert energy.mask.all()


def test_computed_labels_may_outgrow_the_input_but_not_outlive_its_edits(tmp_path):
    path, pilot = tmp_path / "data.h5", run(FRAMES, None, "hf/sto-3g:1", hamiltonian=True)
    run(pilot, path, "hf/sto-3g:2", hamiltonian=True)
    whole = run(pilot, path, hamiltonian=True)
    energy, matrices = whole.labels["energy"], whole.hamiltonians["hf/sto-3g"]
    shifted = replace(matrices, values=matrices.values + 1e-6)
    for cause, edited in {
        "removed the hf/sto-3g energy of frame 1": whole.with_labels(
            "energy", energy.where(np.array([[True], [False], [True]]))
        ),
        "removed the hf/sto-3g Fock matrix": replace(whole, hamiltonians={}),
        "changed the hf/sto-3g Fock matrix": replace(whole, hamiltonians={"hf/sto-3g": shifted}),
    }.items():
        with pytest.raises(MfjaxError, match=cause):
            run(edited, path)


@pytest.mark.parametrize("name", ["data.h5.journal", "data.h5.failures.csv"])
def test_another_file_with_the_name_of_ours_is_left_alone(name, tmp_path):
    (tmp_path / name).write_text("id,level,my remarks\n")
    with pytest.raises(MfjaxError, match="not written by labelling"):
        run(FRAMES, tmp_path / "data.h5")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["id,level,my remarks\n"]


FULL_DISK = """
import os, resource, sys, numpy as np, mfjax
from mfjax.labelling import journal
frames = mfjax.Dataset.from_frames([1, 1], [[[0, 0, 0], [0, 0, r]] for r in np.linspace(0.6, 1, 12)])
journal._WRITING_SHARE, (path, done) = 1e-9, (sys.argv[1], [])
def limit(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
def fill_up(fraction, status):
    limit(1000)
    done.append(status)
for attempt in range(3):
    try:
        mfjax.label(frames, "hf/sto-3g", hamiltonian=True, workers=1, output=path, progress=fill_up)
    except mfjax.MfjaxError as error:
        print(done[-1], error)
    if attempt:
        limit(10**9)
"""


@pytest.mark.slow
def test_a_full_disk_gives_one_message_and_keeps_the_finished_jobs(tmp_path):
    """It fills up during the first run, is still full in the second, and fills up again in the third."""
    path = tmp_path / "data.h5"
    done = subprocess.run([sys.executable, "-c", FULL_DISK, path], capture_output=True, text=True)
    messages = done.stdout.splitlines()
    assert (done.returncode, done.stderr, len(messages)) == (0, "", 3)
    assert all("could not be written" in message and "data.h5.journal" in message for message in messages)
    first, _, third = (int(message.split()[0]) for message in messages)
    assert first and third and messages[2].startswith(f"{third} of {12 - first} jobs")
    frames = Dataset.from_frames([1, 1], [[[0, 0, 0], [0, 0, r]] for r in np.linspace(0.6, 1, 12)])
    statuses = []
    data = run(frames, path, hamiltonian=True, progress=lambda _, status: statuses.append(status))
    assert statuses[0] == f"0 of {12 - first - third} jobs" and data.hamiltonians["hf/sto-3g"].mask.all()
