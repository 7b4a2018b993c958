"""mfjax's own files: versioned HDF5, replaced atomically."""

import glob
import os
import secrets
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

import filelock
import h5py
import psutil

from mfjax.data.hdf5 import new_hdf5
from mfjax.data.outputs import check_replaceable
from mfjax.errors import MfjaxError


@contextmanager
def replacing(path: str | Path) -> Generator[Path, None, None]:
    """Yield a path to write to. It takes the place of `path` only when the block succeeds.

    What a killed writer of `path` left behind is removed.
    """
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    for litter in target.parent.glob(f".{glob.escape(target.name)}.[0-9]*-????????.part"):
        writer = litter.suffixes[-2][1:].partition("-")[0]
        if writer.isdecimal() and not psutil.pid_exists(int(writer)):
            litter.unlink(missing_ok=True)
    draft = target.with_name(f".{target.name}.{os.getpid()}-{secrets.token_hex(4)}.part")
    try:
        yield draft
        with draft.open("rb+") as stream:
            os.fsync(stream.fileno())
        draft.replace(target)
    except (OSError, RuntimeError) as error:  # HDF5 raises either for a full disk
        cause = os.strerror(code) if (code := getattr(error, "errno", None)) else error
        raise MfjaxError(
            f"{path} could not be written ({cause}), and is as it was. Check the disk."
        ) from error
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def sole_writer(path: str | Path) -> Generator[None, None, None]:
    """Refuse to work on `path` while another process does. A killed process holds no lock."""
    target = Path(path).resolve()
    lock = filelock.FileLock(target.with_name(f".{target.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise MfjaxError(f"Another run is writing {path}. Wait for it, or choose another output.") from error
    try:
        yield
    finally:
        Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()


@contextmanager
def create_file(path: str | Path, kind: str, version: int) -> Generator[h5py.File, None, None]:
    """Write an HDF5 file of one `kind`, such as "dataset", in that kind's format `version`."""
    check_replaceable(Path(path), kind)
    with replacing(path) as draft, new_hdf5(draft) as file:
        file.attrs["mfjax_kind"] = kind
        file.attrs["format_version"] = version
        yield file


@contextmanager
def open_file(path: str | Path, kind: str, version: int) -> Generator[h5py.File, None, None]:
    """Read a file of one `kind` whose format is `version` or older, and refuse any other."""
    if not Path(path).is_file():
        raise MfjaxError(f"{path} does not exist. Check the path.")
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        raise MfjaxError(f"{path} is truncated or not an mfjax {kind} file ({error}).") from error
    with file:
        found = file.attrs.get("mfjax_kind")
        if found != kind:
            what = f"an mfjax {found}" if found else "another program's HDF5 file"
            raise MfjaxError(f"{path} is {what}, and an mfjax {kind} is needed here.")
        if int(str(file.attrs["format_version"])) > version:
            raise MfjaxError(
                f"{path} has format version {file.attrs['format_version']}. Upgrade mfjax to read it."
            )
        try:
            yield file
        except (KeyError, OSError) as error:
            raise MfjaxError(
                f"{path} is damaged ({error}). Restore it from a copy, or make it again."
            ) from error
