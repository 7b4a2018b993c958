"""A campaign's files: the dataset, the jobs finished since it was last written, and the jobs that failed."""

import csv
import hashlib
import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from mfjax.data import Dataset
from mfjax.data.store import FORMAT_VERSION, journal_of, read_dataset, write_dataset
from mfjax.data.tables.writing import as_cell
from mfjax.disk.files import create_file, open_file
from mfjax.errors import MfjaxError
from mfjax.labelling.calculation.job import Outcome
from mfjax.labelling.calculation.properties import HAMILTONIAN, parse_properties
from mfjax.labelling.ledger import Ledger
from mfjax.labelling.resuming import Inputs, disagreement

# The dataset is written whole, so that is done only so often that it takes this share of the time.
_WRITING_SHARE = 0.03
# How our own files begin, with 0 for any number.
_JOURNAL_OPENING, _FAILURES_HEADER = '{"row": 0, "level": "', "id,level,cause\r\n"


class Journal:
    """Every finished job is on disk at once: a line of JSON in `OUTPUT.journal`, until it is in `output`."""

    def __init__(self, output: Path, tda: bool) -> None:
        self.output, self._tda, self._next_write = output, tda, 0.0
        self._path, self.failures = journal_of(output), output.with_name(f"{output.name}.failures.csv")
        self._inputs = Inputs([], {})

    def resume(self, data: Dataset) -> Dataset:
        """What the files hold, if that is `data` with computed labels added."""
        _check_ours(self._path, _JOURNAL_OPENING)
        _check_ours(self.failures, _FAILURES_HEADER)
        if not self.output.exists():
            self._inputs = Inputs.of(data)
            return data
        with open_file(self.output, "dataset", FORMAT_VERSION) as file:
            stored = read_dataset(file)
            earlier = Inputs(*json.loads(str(file.attrs.get("labelling_inputs", "[[], {}]"))))
        if fault := disagreement(data, stored, earlier):
            raise MfjaxError(
                f"{self.output} already holds other data: {fault}. Choose another output for this input or, "
                f"to carry on with what {self.output} holds, give that file as the input too."
            )
        self._inputs = Inputs.of(data, earlier)
        entries = []
        for line in self._path.read_bytes().splitlines() if self._path.exists() else []:
            with suppress(ValueError):  # it was being written when the run was killed
                entry = json.loads(line)
                if entry["row"] < len(stored) and entry["frame"] == _digest(stored, entry["row"]):
                    entries.append(entry)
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
                    if not stream.tell():
                        stream.write(_FAILURES_HEADER)
                    cells = data.ids[outcome.row], outcome.level.name, outcome.failure
                    csv.writer(stream).writerow(map(as_cell, cells))
        except OSError as error:
            raise MfjaxError(
                f"Nothing more can be written beside {self.output} ({error.strerror}). "
                "Make room, and run this again."
            ) from error
        if outcome.values and time.monotonic() >= self._next_write:
            self.write(ledger)

    def write(self, ledger: Ledger) -> None:
        """Fold the journal into the output. Every run begins so, and thus never appends to a torn line."""
        start = time.monotonic()
        if not self.output.exists():  # a journal means nothing without the dataset that it adds to
            self._path.unlink(missing_ok=True)
        try:
            with create_file(self.output, "dataset", FORMAT_VERSION) as file:
                file.attrs["labelling_inputs"] = json.dumps(self._inputs)
                write_dataset(file, ledger.dataset())
        except MfjaxError as error:
            if not self._path.exists():
                raise
            raise MfjaxError(f"{error} Keep {self._path}, and run this again to carry on from it.") from error
        self._path.unlink(missing_ok=True)
        self._next_write = start + (time.monotonic() - start) / _WRITING_SHARE


def _digest(data: Dataset, row: int) -> str:
    return hashlib.sha256(
        b"".join(part.tobytes() for part in (*data.frame(row), data.charges[row]))
    ).hexdigest()[:16]


def _check_ours(path: Path, opening: str) -> None:
    """Refuse a file that we would remove, unless it begins with `opening` or was cut short within it."""
    if path.is_file():
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as stream:
            head = re.sub(r"\d+", "0", stream.read(2 * len(opening)).rstrip("\0"))
        if opening.startswith(head[: len(opening)]):
            return
    if path.exists():
        raise MfjaxError(f"{path} was not written by labelling. Rename it, or choose another output.")
