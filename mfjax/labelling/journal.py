"""A campaign's files: the dataset, the jobs finished since it was last written, and the jobs that failed."""

import csv
import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from mfjax.data import Dataset
from mfjax.data.results import as_cell
from mfjax.data.store import journal_of, read_store, write_held
from mfjax.errors import MfjaxError
from mfjax.labelling.job import Outcome
from mfjax.labelling.ledger import Ledger
from mfjax.labelling.properties import HAMILTONIAN, parse_properties

# The dataset is written whole, so that is done only so often that it takes this share of the time.
_WRITING_SHARE = 0.03


class Journal:
    """Every finished job is on disk at once: a line of JSON in `OUTPUT.journal`, until it is in `output`."""

    def __init__(self, output: Path, tda: bool) -> None:
        self.output, self._tda, self._next_write = output, tda, 0.0
        self._path, self.failures = journal_of(output), output.with_name(f"{output.name}.failures.csv")

    def resume(self, data: Dataset) -> Dataset:
        """What the files hold, if carrying on from that loses nothing of `data`."""
        if not self.output.exists():
            return data
        stored = read_store(self.output)
        same = stored.ids == data.ids and all(
            np.array_equal(getattr(stored, name), getattr(data, name))
            for name in ("numbers", "positions", "charges", "spins")
        )
        if not (same and _known(data) <= _known(stored)):
            raise MfjaxError(f"{self.output} already holds other data. Remove it, or choose another output.")
        entries = []
        for line in self._path.read_bytes().splitlines() if self._path.exists() else []:
            with suppress(ValueError):  # it was being written when the run was killed
                entry = json.loads(line)
                entries += [entry] * (
                    entry["row"] < len(stored) and entry["frame"] == _digest(stored, entry["row"])
                )
        if not entries:
            return stored
        names = sorted({name for entry in entries for name in entry["values"]} - {HAMILTONIAN})
        ledger = Ledger(stored, [], parse_properties(names, entries[0]["tda"]))
        for entry in entries:
            values = {name: np.array(value) for name, value in entry["values"].items()}
            if level := stored.level(entry["level"]):
                ledger.record(Outcome(entry["row"], level, values, entry["seconds"]))
        return ledger.dataset()

    def add(self, outcome: Outcome, data: Dataset, ledger: Ledger) -> None:
        """Keep an outcome that `ledger` has recorded."""
        try:
            if outcome.values:
                values = {name: np.asarray(value).tolist() for name, value in outcome.values.items()}
                entry = {"row": outcome.row, "level": outcome.level.name, "tda": self._tda}
                entry["frame"] = _digest(data, outcome.row)
                with self._path.open("a") as stream:
                    print(
                        json.dumps(entry | {"values": values, "seconds": outcome.seconds}),
                        file=stream,
                        flush=True,
                    )
                    os.fsync(stream.fileno())
            if outcome.failure:
                with self.failures.open("a", newline="", encoding="utf-8") as stream:
                    rows = [["id", "level", "cause"]] * (not stream.tell())
                    csv.writer(stream).writerows(
                        [*rows, map(as_cell, (data.ids[outcome.row], outcome.level.name, outcome.failure))]
                    )
        except OSError as error:
            raise MfjaxError(
                f"Nothing more can be written beside {self.output} ({error.strerror}). "
                "Make room, and run this again."
            ) from error
        if outcome.values and time.monotonic() >= self._next_write:
            self.write(ledger)

    def write(self, ledger: Ledger) -> None:
        start = time.monotonic()
        if not self.output.exists():  # a journal means nothing without the dataset that it adds to
            self._path.unlink(missing_ok=True)
        write_held(ledger.dataset(), self.output)
        self._path.unlink(missing_ok=True)
        self._next_write = start + (time.monotonic() - start) / _WRITING_SHARE


def _digest(data: Dataset, row: int) -> str:
    return hashlib.sha256(
        b"".join(part.tobytes() for part in (*data.frame(row), data.charges[row]))
    ).hexdigest()[:16]


def _known(data: Dataset) -> set[tuple[str, str, int]]:
    """The property, level and row of every label."""
    masks = {(HAMILTONIAN, level): matrices.mask for level, matrices in data.hamiltonians.items()}
    for name, labels in data.labels.items():
        masks |= {(name, level): mask for level, mask in zip(labels.levels, labels.mask.T, strict=True)}
    return {(*key, row) for key, mask in masks.items() for row in np.flatnonzero(mask).tolist()}
