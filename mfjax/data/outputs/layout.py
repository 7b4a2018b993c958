"""What the paths and contents of many outputs say of their levels and their frames' names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from posixpath import commonpath

import numpy as np

from mfjax.data.levels import is_dearer
from mfjax.data.outputs.job import TOLERANCE, Job
from mfjax.errors import MfjaxError, MissingLevelError
from mfjax.names import name_key


def picked(jobs: Mapping[str, Job], levels: Sequence[str]) -> dict[str, Job]:
    """The jobs at `levels`, each a folder or a level that outputs state, and now so called."""
    found, tops = {}, _split(jobs)
    for level in levels:
        own = [file for file in jobs if name_key(level) in map(name_key, PurePosixPath(file).parent.parts)]
        own = own or [file for file, job in jobs.items() if name_key(job.level) == name_key(level)]
        stated = {jobs[file].level: file for file in own if jobs[file].succeeded}
        if len(stated) > 1:
            mixed = " and ".join(f"{file} is at {name}" for name, file in list(stated.items())[:2])
            raise MfjaxError(f"The folder {level} mixes levels: {mixed}. Name those levels, or move a file.")
        if not own:
            known = dict.fromkeys(job.level for job in jobs.values() if job.succeeded)
            raise MissingLevelError(
                f"No output is at the level {level!r}. Choose from {', '.join(known)}, or name a folder."
            )
        if found.keys() & own:
            raise MfjaxError(f"{level} names outputs that another of the levels names. List each level once.")
        found |= {file: replace(jobs[file], level=level) for file in own}
    # A job that failed early has not stated its level, so its folder speaks for it.
    folders, known = {tops[file][0] for file in found}, {job.level for job in jobs.values() if job.succeeded}
    strays = {file: job for file, job in jobs.items() if job.level not in known and tops[file][0] in folders}
    return {file: job for file, job in strays.items() if job.fault} | found


def told_apart(jobs: Mapping[str, Job]) -> dict[str, Job]:
    """Folders that repeat a job at one stated level differ in some setting, and lend their own names."""
    seen: dict[tuple[str, str], str] = {}
    repeated, tops = set(), _split(jobs)
    is_one_name = len({PurePosixPath(file).name for file in jobs}) == 1
    for file, job in jobs.items():
        folder, rest = tops[file]
        if job.succeeded and folder and ("/" in rest or not is_one_name):
            first = seen.setdefault((job.level, rest), file)
            if first != file and job.kind == jobs[first].kind and job.distance(jobs[first]) < TOLERANCE:
                repeated |= {(job.level, folder), (job.level, tops[first][0])}
    return {
        file: replace(job, level=tops[file][0]) if (job.level, tops[file][0]) in repeated else job
        for file, job in jobs.items()
    }


def cheapest_first(jobs: Sequence[Job]) -> list[str]:
    """The levels by their names; where those do not tell, by their times; and else by their counts."""
    times: dict[str, list[float]] = {}
    for job in jobs:
        if job.succeeded:
            times.setdefault(job.level, []).append(job.seconds)
    left, order = list(times), []
    while left:
        lowest = [level for level in left if not any(is_dearer(level, other) for other in left)] or left
        are_timed = all(np.isfinite(times[level]).any() for level in lowest)
        order.append(min(lowest, key=lambda x: np.nanmedian(times[x]) if are_timed else -len(times[x])))
        left.remove(order[-1])
    return order


def frame_names(jobs: Mapping[str, Job]) -> dict[str, str]:
    """Each file's path, less its extension and any first or last part that says only its level."""
    parts = {file: PurePosixPath(file).with_suffix("").parts for file in jobs}

    def drop(place: int, groups: Mapping[str, str]) -> bool:
        """Drop a part if the files of each group agree on it."""
        pairs = {(group, parts[file][place]) for file, group in groups.items()}
        if len(pairs) > len(set(groups.values())) or min(len(parts[file]) for file in groups) < 2:
            return False
        parts.update({file: (own[1:] if place == 0 else own[:-1]) or own for file, own in parts.items()})
        return True

    together, stated = dict.fromkeys(jobs, ""), [job.level for job in jobs.values()]
    by_level = {file: job.level for file, job in jobs.items() if job.succeeded}
    while drop(0, together):
        pass
    if len(set(stated)) < len(stated):
        drop(-1, together)
    if len(set(by_level.values())) > 1:
        drop(0, by_level)
        drop(-1, by_level)
    return {file: "/".join(own) for file, own in parts.items()}


def _split(jobs: Mapping[str, Job]) -> dict[str, tuple[str, str]]:
    """Each file's first folder below those that all share, and the rest of its path."""
    root = commonpath([PurePosixPath("/", file).parent for file in jobs])
    parts = {file: PurePosixPath("/", file).relative_to(root).parts for file in jobs}
    return {file: (own[0], "/".join(own[1:])) if own[1:] else ("", own[0]) for file, own in parts.items()}
