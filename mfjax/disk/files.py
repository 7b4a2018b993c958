"""mfjax's own files: versioned HDF5, replaced atomically."""

import errno
import glob
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
import h5py

from mfjax.disk.hdf5 import new_hdf5, open_hdf5
from mfjax.disk.overwriting import FOREIGN, check_replaceable, check_same_kind, check_writable, kind_of
from mfjax.errors import MfjaxError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing(path: str | Path) -> Generator[Path, None, None]:
    """Yield a path to write to. It takes the place of `path` only when the block succeeds.

    A draft that `kind_of` knows replaces only a file of its own kind. Links to the file and its permissions
    are kept, and what a killed writer of `path` left behind is removed.
    """
    check_writable(Path(path))
    target = Path(path).resolve()
    with _writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        for litter in target.parent.glob(f".{glob.escape(target.name)}.[0-9]*-????????.part"):
            with suppress(OSError), _drafting(litter):
                pass
        with _drafting(
            target.with_name(f".{target.name}.{os.getpid()}-{secrets.token_hex(4)}.part")
        ) as draft:
            _create_like(draft, target)
            yield draft
            with draft.open("rb+") as stream:
                os.fsync(stream.fileno())
            if (kind := kind_of(draft)) and kind != FOREIGN:
                check_same_kind(Path(path), kind)
            draft.replace(target)


@contextmanager
def sole_writer(path: str | Path) -> Generator[None, None, None]:
    """Refuse to work on `path` while another process does. A killed process holds no lock."""
    target = Path(os.path.realpath(path))
    with ExitStack() as stack:
        with _writing(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(_locking(target.with_name(f".{target.name}.lock")))
            except filelock.Timeout as error:
                raise MfjaxError(
                    f"Another run is writing {path}. Wait for it, or choose another name."
                ) from error
        yield


def save_somewhere(save: Callable[[Path], object], path: Path, otherwise: str = "") -> None:
    """`save(path)`. If that is refused, the work goes to the temporary folder, and the refusal says where.

    If it cannot go there either, the refusal ends with `otherwise`.
    """
    try:
        save(path)
    except MfjaxError as refusal:
        outcome = otherwise
        with suppress(MfjaxError, OSError), ExitStack() as unless_saved:
            spare = Path(tempfile.mkdtemp(prefix="mfjax-"), path.name)
            unless_saved.callback(shutil.rmtree, spare.parent)
            save(spare)
            unless_saved.pop_all()
            outcome = f"The result is in {spare} instead: move it to a place that lasts."
        raise MfjaxError(f"{refusal} {outcome}".rstrip()) from refusal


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
    if os.access(path, os.R_OK) and not h5py.is_hdf5(path):
        raise MfjaxError(f"{path} is empty or no HDF5 file, and so not an mfjax {kind}. Check the path.")
    with open_hdf5(path, f"Restore the {kind} from a copy, or make it again.") as file:
        found = file.attrs.get("mfjax_kind")
        if found != kind:
            what = f"an mfjax {found}" if found else "another program's HDF5 file"
            raise MfjaxError(f"{path} is {what}, and an mfjax {kind} is needed here.")
        if int(str(file.attrs["format_version"])) > version:
            raise MfjaxError(
                f"{path} has format version {file.attrs['format_version']}. Upgrade mfjax to read it."
            )
        yield file


@contextmanager
def _writing(path: str | Path) -> Generator[None, None, None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        remedy = "Make room for it." if error.errno in _NO_ROOM else "Check its folder, or choose another."
        raise MfjaxError(f"{path} could not be written ({cause}), and is as it was. {remedy}") from error


@contextmanager
def _locking(path: Path) -> Generator[None, None, None]:
    """Hold the lock file `path`, or raise `filelock.Timeout`, an `OSError`, if another does."""
    with filelock.FileLock(path, blocking=False):
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


@contextmanager
def _drafting(draft: Path) -> Generator[Path, None, None]:
    """Own a draft, and remove it afterwards. A lock, unlike a process id, shows a writer on another host."""
    with _locking(draft.with_suffix(".lock")):
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)


def _create_like(draft: Path, target: Path) -> None:
    """An empty draft with the permissions of `target`, and its group and owner where the system allows."""
    draft.touch(exist_ok=False)
    with suppress(OSError):
        shutil.copymode(target, draft)
        os.chown(draft, -1, target.stat().st_gid)
        os.chown(draft, target.stat().st_uid, -1)
