"""A write that fails gives one message. Each case runs in a process of its own, which a crash would end."""

import subprocess
import sys

PROGRAM = """
import os, resource, signal, sys
from pathlib import Path
import numpy as np
import mfjax
from mfjax.cli import main
from mfjax.data import store
from mfjax.disk import hdf5

def limit(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))

def refused(write, error=mfjax.MfjaxError):
    try:
        write()
    except error as refusal:
        assert sorted(os.listdir()) == ["data.h5", "frames.xyz"], os.listdir()
        return str(refusal)
    raise AssertionError("it was written")

level = mfjax.Level.parse("hf/sto-3g")
frames = mfjax.Dataset.from_frames([2], np.zeros((100_000, 1, 3)))
data = frames[:300].with_hamiltonians(level, mfjax.Matrices.from_list([np.eye(5)] * 300))
Path("frames.xyz").write_text("1\\n\\nHe 0 0 0\\n")
mfjax.write(data, "data.h5")
whole = Path("data.h5").read_bytes()

# Ctrl-C, while HDF5 is calling back into Python. A job in the background would ignore it.
signal.signal(signal.SIGINT, signal.default_int_handler)
write = hdf5._Disk.write
hdf5._Disk.write = lambda *arguments: (signal.raise_signal(signal.SIGINT), write(*arguments))[1]
refused(lambda: mfjax.write(data, "data.h5"), KeyboardInterrupt)
hdf5._Disk.write = write

for size in [*range(0, len(whole), 4096), len(whole) - 1]:
    limit(size)
    assert "data.h5 could not be written (File too large)" in refused(lambda: mfjax.write(data, "data.h5"))

# So many ids make HDF5 read back what it could not write. The matrices that follow are left unread.
triangles = iter([np.ones(1)] * len(frames))
refused(lambda: store.write_streamed(frames, level, np.ones(len(frames), int), triangles, "data.h5", ""))
assert len(list(triangles)) > 99_000
assert Path("data.h5").read_bytes() == whole

limit(2048)
sys.argv = "mfjax label frames.xyz --level hf/sto-3g --workers 1 --timeout 0 -o new.h5".split()
main()
"""


def test_a_write_may_fail_at_any_byte(tmp_path):
    done = subprocess.run([sys.executable, "-B", "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    last = done.stderr.splitlines()[-1]
    assert last.startswith("error: ") and "File too large" in last and done.stderr.count("error: ") == 1
