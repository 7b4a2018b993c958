"""Which jobs are on one frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from mfjax.data.outputs.job import TOLERANCE, Job
from mfjax.errors import MfjaxError


@dataclass
class Frame:
    """The `first` job on a geometry, from `file`, and each level's job in the orientation of that one."""

    file: str
    first: Job
    jobs: dict[str, Job] = field(default_factory=dict)

    def holds(self, job: Job) -> bool:
        return job.kind == self.first.kind and job.distance(self.first) < TOLERANCE


def joined(jobs: Mapping[str, Job], names: Mapping[str, str], levels: Sequence[str]) -> dict[str, Frame]:
    """The frames by name. A job joins its namesake if their geometries agree, and else the one that does."""
    frames: dict[str, Frame] = {}
    for level in levels:
        own = {file: job for file, job in jobs.items() if job.succeeded and job.level == level}
        left = {}
        for file, job in own.items():
            frame = frames.get(names[file])
            if frame and level not in frame.jobs and frame.holds(job):
                frame.jobs[level] = job.onto(frame.first.positions)
            else:
                left[file] = job
        shapes = _Shapes(list(frames.values()) if left else [])
        for file, job in left.items():
            if free := [frame for frame in shapes.like(job) if level not in frame.jobs]:
                free[0].jobs[level] = job.onto(free[0].first.positions)
            elif names[file] in frames:
                raise MfjaxError(_clash(file, job, frames[names[file]]))
            else:
                frames[names[file]] = Frame(file, job, {level: job})
    failed = {file: job for file, job in jobs.items() if job.fault and job.numbers.size}
    shapes = _Shapes(list(frames.values()) if failed else [])
    for file, job in failed.items():
        if names[file] not in frames and not shapes.like(job):
            frames[names[file]] = Frame(file, job)
    return frames


def _clash(file: str, job: Job, frame: Frame) -> str:
    if job.level in frame.jobs and (frame.first.level == job.level or frame.holds(job)):
        return f"{file} is a second output at {job.level} for the frame of {frame.file}. Remove one."
    if job.kind[:2] != frame.first.kind[:2]:
        cause = "their charges or multiplicities differ"
    elif job.kind != frame.first.kind:
        cause = "their atoms differ, or are in another order"
    else:
        cause = f"their geometries differ by {job.distance(frame.first):.3f} Å"
    return (
        f"{frame.file} and {file} have one name, but {cause}. "
        "Run every level on the same frame, or rename one to make it a frame of its own."
    )


class _Shapes:
    """Frames, looked up by their atoms' distances from the centre, which no rotation changes."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        self._kinds: dict[tuple[int, ...], list[Frame]] = {}
        for frame in frames:
            self._kinds.setdefault(frame.first.kind, []).append(frame)
        self._trees = {kind: KDTree([_radii(one.first) for one in own]) for kind, own in self._kinds.items()}

    def like(self, job: Job) -> list[Frame]:
        """The frames that have the geometry of `job`, the closest first."""
        if job.kind not in self._trees:
            return []
        rows = self._trees[job.kind].query_ball_point(_radii(job), TOLERANCE, p=np.inf, return_sorted=True)
        near = [self._kinds[job.kind][row] for row in rows]
        return sorted((one for one in near if one.holds(job)), key=lambda one: job.distance(one.first))


def _radii(job: Job) -> Float[np.ndarray, " atoms"]:
    return np.linalg.norm(job.positions - job.positions.mean(axis=0), axis=1)
