"""Orbax checkpoints, from which a killed run goes on."""

import logging
import shutil
import tempfile
import time
import warnings
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from mfjax.errors import MfjaxError
from mfjax.runtime.devices import agreed, is_first_host, together

_FORMAT_VERSION = 1
_SPARE_BYTES = 2**20  # for the notes and Orbax's own records
# It keeps Orbax from taking a user's numbered folders for old checkpoints and deleting them.
_SUBFOLDER = "mfjax-checkpoints"


class Snapshot(NamedTuple):
    """The state of a run: named arrays, and the rest in a form that JSON can hold."""

    arrays: dict[str, np.ndarray]
    notes: dict[str, Any]


class Checkpoints:
    """The latest snapshot of one run, in `folder`. `run` names what must be the same for it to go on."""

    def __init__(self, folder: str | Path, run: dict[str, Any], seconds: float = 60.0) -> None:
        self._folder, self._own = folder, Path(folder).resolve() / _SUBFOLDER
        self._run = {"format version": _FORMAT_VERSION, **run}
        self._seconds, self._saved_at, self._warned = seconds, time.monotonic(), False
        try:
            self._own.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise MfjaxError(
                f"{folder} cannot hold checkpoints ({error.strerror}). Give another folder as the checkpoint."
            ) from error

    def latest(self) -> Snapshot | None:
        """What was last saved, if anything. Another run's checkpoint is refused."""
        found = saved_step(self._folder) is not None
        if not agreed(found):
            return None
        if agreed(not found):
            raise MfjaxError(
                f"Not every host sees the checkpoint in {self._folder}. Put it on a shared disk."
            )
        with together():
            found = self._read(arrays=True)
        theirs = found.notes["run"]
        if changed := [name for name in self._run | theirs if theirs.get(name) != self._run.get(name)]:
            raise MfjaxError(
                f"The checkpoint in {self._folder} is of a run that differs in its {' and '.join(changed)}. "
                f"Repeat that run's arguments to go on with it, or remove {self._own} to start afresh."
            )
        return Snapshot(found.arrays, found.notes)

    def saved_run(self) -> dict[str, Any]:
        """The `run` of a checkpoint that exists."""
        return self._read(arrays=False).notes["run"]

    def is_due(self) -> bool:
        return agreed(time.monotonic() - self._saved_at) >= self._seconds

    def save(self, step: int, snapshot: Snapshot) -> None:
        """The checkpoint before is removed only when this one is complete. A failure is told once."""
        try:
            if is_first_host():
                self._write(step, snapshot)
        except (OSError, ValueError) as error:  # TensorStore raises the second, with a page of text
            for draft in self._own.glob("*orbax-checkpoint-tmp*"):  # the network will need its room
                shutil.rmtree(draft, ignore_errors=True)
            if not self._warned:
                cause = getattr(error, "strerror", None) or str(error).partition(":")[0]
                warnings.warn(
                    f"Checkpoints cannot be saved in {self._folder} ({cause}). Training goes on, and tries "
                    "again each time. Make room on that disk before it ends.",
                    stacklevel=2,
                )
            self._warned = True
        self._saved_at = time.monotonic()

    def close(self) -> None:
        """A run that saved nothing leaves nothing behind."""
        if is_first_host() and saved_step(self._folder) is None:
            remove_checkpoint(self._folder)

    def _read(self, *, arrays: bool) -> Any:
        with self._open(read_only=True) as (manager, args):
            items = {"notes": args.JsonRestore()} | ({"arrays": args.PyTreeRestore()} if arrays else {})
            try:
                return manager.restore(manager.latest_step(), args=args.Composite(**items))
            except Exception as error:  # Orbax passes on whatever its storage raises
                raise MfjaxError(
                    f"The checkpoint in {self._folder} is damaged, or you may not read it. "
                    f"To start afresh, remove {self._own}."
                ) from error

    def _write(self, step: int, snapshot: Snapshot) -> None:
        # Orbax's threads print tracebacks long after a write has failed, so the room is tried out first.
        with tempfile.TemporaryFile(dir=self._own) as trial:
            for array in (*snapshot.arrays.values(), np.zeros(_SPARE_BYTES, np.uint8)):
                trial.write(np.ascontiguousarray(array).data)
        with self._open(read_only=False) as (manager, args):
            notes = args.JsonSave(snapshot.notes | {"run": self._run})
            manager.save(step, args=args.Composite(arrays=args.PyTreeSave(snapshot.arrays), notes=notes))

    @contextmanager
    def _open(self, *, read_only: bool) -> Generator[tuple[Any, Any], None, None]:
        # Orbax takes seconds to import, which a run that is too short for a checkpoint should not pay.
        import orbax.checkpoint as ocp

        # Every host holds the whole state and acts alone, so that none waits for one whose disk has failed.
        host = jax.process_index()
        alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
        options = ocp.CheckpointManagerOptions(
            max_to_keep=None if read_only else 1,
            create=False,
            enable_async_checkpointing=False,
            cleanup_tmp_directories=not read_only,
            multiprocessing_options=alone,
        )
        with _without_logs(), ocp.CheckpointManager(self._own, options=options) as manager:
            yield manager, ocp.args


def saved_step(folder: str | Path) -> int | None:
    """The step of the complete checkpoint in `folder`, if there is one."""
    names = (path.name for path in (Path(folder) / _SUBFOLDER).glob("*"))
    return max((int(name) for name in names if name.isdecimal()), default=None)


def remove_checkpoint(folder: str | Path) -> None:
    """Remove what `train` saved in `folder`, and the folder too if it holds nothing else."""
    shutil.rmtree(Path(folder) / _SUBFOLDER, ignore_errors=True)
    with suppress(OSError):
        Path(folder).rmdir()


@contextmanager
def _without_logs() -> Generator[None, None, None]:
    """Orbax logs a traceback for each array that fails, besides raising."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.ERROR))
    try:
        yield
    finally:
        logging.disable(before)
