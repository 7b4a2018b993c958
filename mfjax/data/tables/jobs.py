"""Lists of jobs, as CSV tables with a row for each frame and level."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from mfjax.data.dataset import Dataset
from mfjax.data.tables.writing import from_cell, write_table
from mfjax.errors import MfjaxError
from mfjax.names import name_key

JOB_COLUMNS = ("id", "level")


def write_jobs(path: str | Path, *lists: Mapping[str, Sequence[str]]) -> None:
    """Each job of `lists` once. A list holds the frames' ids by level."""
    rows = dict.fromkeys((frame, level) for jobs in lists for level, ids in jobs.items() for frame in ids)
    write_table(path, pd.DataFrame(list(rows), columns=pd.Index(JOB_COLUMNS)))


def read_jobs(path: str | Path, data: Dataset) -> dict[str, list[str]]:
    """The ids of the frames of `data` to label, by level."""
    try:
        table = pd.read_csv(
            path, sep=None, engine="python", dtype=str, keep_default_na=False, encoding="utf-8-sig"
        )
        table = table.rename(columns=name_key).fillna("").map(str.strip).map(from_cell)
        pairs = list(zip(table["id"], table["level"], strict=True))
    except (KeyError, ValueError, csv.Error) as error:
        raise MfjaxError(
            f"{path} is not a table with the columns id and level, as `mfjax plan` writes."
        ) from error
    written, jobs = {frame.strip(): frame for frame in data.ids}, {}
    for frame, level in pairs:
        if frame or level:
            jobs.setdefault(level, []).append(written.get(frame, frame))
    return jobs
