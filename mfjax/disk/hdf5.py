"""HDF5 files that fail as other files do. The library itself crashes once one of its writes has failed."""

import io
import os
import signal
import threading
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import h5py

from mfjax.errors import MfjaxError

# A longer piece is the contents of an array, which HDF5 never reads back while it writes.
_LONGEST_RECORD = 2**24


class _Disk(io.FileIO):
    """A file on which every write seems to succeed. After a `failure`, HDF5's records are kept in memory."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.failure: BaseException | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def write(self, data: Any, /) -> int:
        start, whole = self.tell(), memoryview(data)
        rest = whole
        try:
            while rest and self.failure is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error.with_traceback(None)  # whose frames would point into HDF5's memory
        if rest and len(whole) <= _LONGEST_RECORD:
            self._unwritten.append((start, bytes(whole)))
        return len(whole)

    def readinto(self, buffer: Any, /) -> int:
        start, view = self.tell(), memoryview(buffer)
        view[:] = self.read(len(view)).ljust(len(view), b"\0")
        for offset, piece in self._unwritten:
            low, high = max(start, offset), min(start + len(view), offset + len(piece))
            if low < high:
                view[low - start : high - start] = piece[low - offset : high - offset]
        return len(view)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0


_disk: ContextVar[_Disk | None] = ContextVar("disk", default=None)


@contextmanager
def open_hdf5(path: str | Path, remedy: str) -> Generator[h5py.File, None, None]:
    """Read an HDF5 file. `remedy` is for a damaged one, which a locked or protected file is not."""
    try:
        file = h5py.File(path, "r")
    except BlockingIOError as error:
        raise MfjaxError(f"{path} is open for writing in another program. Close it there first.") from error
    except OSError as error:
        if error.errno:
            raise MfjaxError(
                f"{path} cannot be opened ({os.strerror(error.errno)}). Check its permissions and its disk."
            ) from error
        raise MfjaxError(f"{path} is truncated, or still being written ({error}). {remedy}") from error
    with file:
        try:
            yield file
        except (KeyError, OSError) as error:
            raise MfjaxError(f"{path} is damaged ({error}). {remedy}") from error


@contextmanager
def new_hdf5(path: Path) -> Generator[h5py.File, None, None]:
    """Write an HDF5 file. A full disk raises its `OSError` only when the library has closed the file."""
    with _Disk(path) as disk, _postponing_interrupts(disk):
        token = _disk.set(disk)
        try:
            with h5py.File(disk, "w", track_order=True) as file:
                yield file
            stop_if_failed()
        finally:
            _disk.reset(token)


def stop_if_failed() -> None:
    """Raise what `new_hdf5` has held back. A writer of more than fits in memory calls this as it goes."""
    if (disk := _disk.get()) and disk.failure:
        raise disk.failure


@contextmanager
def _postponing_interrupts(disk: _Disk) -> Generator[None, None, None]:
    """Ctrl-C would otherwise be raised inside a write, which for HDF5 is one more that failed."""
    usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not (usual and threading.current_thread() is threading.main_thread()):
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: setattr(disk, "failure", KeyboardInterrupt()))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
