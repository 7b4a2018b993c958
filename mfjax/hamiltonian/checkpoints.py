"""Orbax checkpoints, from which a killed run goes on."""

import hashlib
import shutil
import time
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from mfjax.devices import agreed, is_first_host
from mfjax.errors import MfjaxError

_FORMAT_VERSION = 1
_INTERVAL = 60.0  # seconds
# It keeps Orbax from taking a user's numbered folders for old checkpoints and deleting them.
_SUBFOLDER = "mfjax-checkpoints"


class Snapshot(NamedTuple):
    """The state of a run: named arrays, and the rest in a form that JSON can hold."""

    arrays: dict[str, np.ndarray]
    notes: dict[str, Any]


class Checkpoints:
    """The latest snapshot of one run, in `folder`. `run` names what must be the same for it to go on."""

    def __init__(self, folder: str | Path, run: dict[str, Any]) -> None:
        self._folder, self._own = folder, Path(folder).resolve() / _SUBFOLDER
        self._run = {"format version": _FORMAT_VERSION, **run}
        self._saved_at = time.monotonic()
        try:
            self._own.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise MfjaxError(f"{folder} cannot hold checkpoints ({error}). Give another folder.") from error

    def latest(self) -> Snapshot | None:
        """What was last saved, if anything. Another run's checkpoint is refused."""
        found = any(self._own.iterdir())
        if not agreed(found):
            return None
        if agreed(not found):
            raise MfjaxError(
                f"Not every host sees the checkpoint in {self._folder}. Put it on a shared disk."
            )
        with self._open() as (manager, args):
            if (step := manager.latest_step()) is None:
                return None
            items = args.Composite(arrays=args.PyTreeRestore(), notes=args.JsonRestore())
            try:
                found = manager.restore(step, args=items)
            except Exception as error:  # Orbax passes on whatever its storage raises
                raise MfjaxError(
                    f"The checkpoint in {self._folder} is damaged. Remove it to start afresh."
                ) from error
        if changed := [name for name, value in self._run.items() if found.notes["run"].get(name) != value]:
            raise MfjaxError(
                f"The checkpoint in {self._folder} is of a run that differs in its {' and '.join(changed)}. "
                "Repeat that run's arguments to go on with it, or remove it to start afresh."
            )
        return Snapshot(found.arrays, found.notes)

    def is_due(self) -> bool:
        return agreed(time.monotonic() - self._saved_at) >= _INTERVAL

    def save(self, step: int, snapshot: Snapshot) -> None:
        """The checkpoint before is removed only when this one is complete."""
        with self._open() as (manager, args):
            notes = args.JsonSave(snapshot.notes | {"run": self._run})
            manager.save(step, args=args.Composite(arrays=args.PyTreeSave(snapshot.arrays), notes=notes))
        self._saved_at = time.monotonic()

    def close(self) -> None:
        """A run that saved nothing leaves nothing behind."""
        if is_first_host() and not any(self._own.iterdir()):
            remove_checkpoint(self._folder)

    @contextmanager
    def _open(self) -> Generator[tuple[Any, Any], None, None]:
        # Orbax takes seconds to import, which a run that is too short for a checkpoint should not pay.
        import orbax.checkpoint as ocp

        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        with ocp.CheckpointManager(self._own, options=options) as manager:
            yield manager, ocp.args


def remove_checkpoint(folder: str | Path) -> None:
    """Remove what `train` saved in `folder`, and the folder too if it holds nothing else."""
    shutil.rmtree(Path(folder) / _SUBFOLDER, ignore_errors=True)
    with suppress(OSError):
        Path(folder).rmdir()


def digest(tree: Any) -> str:
    """A fingerprint of the arrays of a pytree."""
    state = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        state.update(np.ascontiguousarray(leaf).data)
    return state.hexdigest()
