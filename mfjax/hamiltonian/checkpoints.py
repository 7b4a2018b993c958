"""Orbax checkpoints, from which a killed run goes on."""

import hashlib
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from mfjax.errors import MfjaxError

_FORMAT_VERSION = 1
_INTERVAL = 60.0  # seconds


class Snapshot(NamedTuple):
    """The state of a run: named arrays, and the rest in a form that JSON can hold."""

    arrays: dict[str, np.ndarray]
    notes: dict[str, Any]


class Checkpoints:
    """The latest snapshot of one run, in `folder`. `run` names what must be the same for it to go on."""

    def __init__(self, folder: str | Path, run: dict[str, Any]) -> None:
        # Orbax takes seconds to import, which a run without checkpoints should not pay.
        import orbax.checkpoint as ocp

        self._args, self._folder = ocp.args, folder
        self._run = {"format version": _FORMAT_VERSION, **run}
        self._saved_at = time.monotonic()
        # A subfolder keeps Orbax from taking a user's numbered folders for old checkpoints and deleting them.
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        try:
            self._manager = ocp.CheckpointManager(
                Path(folder).resolve() / "mfjax-checkpoints", options=options
            )
        except OSError as error:
            raise MfjaxError(f"{folder} cannot hold checkpoints ({error}). Give another folder.") from error

    def latest(self) -> Snapshot | None:
        """What was last saved, if anything. Another run's checkpoint is refused."""
        if (step := self._manager.latest_step()) is None:
            return None
        items = self._args.Composite(arrays=self._args.PyTreeRestore(), notes=self._args.JsonRestore())
        try:
            found: Any = self._manager.restore(step, args=items)
        except Exception as error:  # Orbax passes on whatever its storage raises
            raise MfjaxError(
                f"The checkpoint in {self._folder} is damaged. Remove it to start afresh."
            ) from error
        if changed := [name for name, value in self._run.items() if found.notes["run"].get(name) != value]:
            raise MfjaxError(
                f"The checkpoint in {self._folder} is of a run that differs in its {' and '.join(changed)}. "
                "Repeat that run's arguments to go on with it, or give another folder."
            )
        return Snapshot(found.arrays, found.notes)

    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= _INTERVAL

    def save(self, step: int, snapshot: Snapshot) -> None:
        """The checkpoint before is removed only when this one is complete."""
        arrays, notes = (
            self._args.PyTreeSave(snapshot.arrays),
            self._args.JsonSave(snapshot.notes | {"run": self._run}),
        )
        self._manager.save(step, args=self._args.Composite(arrays=arrays, notes=notes))
        self._saved_at = time.monotonic()

    def close(self) -> None:
        self._manager.close()


def digest(tree: Any) -> str:
    """A fingerprint of the arrays of a pytree."""
    state = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        state.update(np.ascontiguousarray(leaf).data)
    return state.hexdigest()
