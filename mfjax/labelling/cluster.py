"""Jobs on the workers of a Dask scheduler, which may come and go."""

import time
import warnings
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from mfjax.errors import MfjaxError
from mfjax.labelling.calculation.compiled import start_worker
from mfjax.labelling.calculation.job import Job, Outcome, run_job

_SECONDS_TO_CONNECT, _SECONDS_TO_FETCH, _SECONDS_BETWEEN_LOOKS, _LOOKS_BEFORE_A_WARNING = 10, 10, 0.2, 150
# A worker can vanish for reasons of its own, such as the end of its allocation.
_MOST_ATTEMPTS = 3


class _Running(NamedTuple):
    future: Any
    job: Job
    attempt: int
    start: float


def connect(address: str) -> Any:
    """A client of the scheduler at `address`, for a `with` block."""
    try:
        from distributed import Client
    except ImportError as error:
        raise MfjaxError("A scheduler needs Dask. Install mfjax with its extra dask.") from error
    try:
        return Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MfjaxError(f"No Dask scheduler answers at {address}. Check the address.") from error


def run_jobs(client: Any, jobs: Iterable[Job], timeout: float | None) -> Generator[Outcome, None, None]:
    """Outcomes as they come. Jobs start in their order, one at a time on each worker with all its threads.

    Left to itself, Dask would start a job on each thread, and those of one process would share a CPU clock.
    """
    from distributed import wait

    fresh, again = iter(jobs), deque[tuple[Job, int]]()
    running: dict[str, _Running] = {}
    stuck: set[str] = set()
    idle_looks = 0
    while True:
        if not again and (job := next(fresh, None)):
            again.append((job, 1))
        if not (again or running):
            return
        workers = client.nthreads()
        for worker, (future, job, attempt, start) in list(running.items()):
            if future.status == "finished" and (outcome := _fetch(future)):
                pass
            elif future.status == "error":
                outcome = Outcome(job.row, job.level, failure=repr(future.exception()))
            elif timeout and time.monotonic() - start > timeout:
                outcome = Outcome(job.row, job.level, failure=f"it took over {timeout:g} s")
                stuck.add(worker)
                with suppress(ValueError, TimeoutError):  # without a nanny, it cannot be restarted
                    client.restart_workers([worker])
                    stuck.remove(worker)
                workers.pop(worker, None)
            elif worker in workers:
                continue
            elif attempt < _MOST_ATTEMPTS:
                outcome = None
                again.appendleft((job, attempt + 1))
            else:
                outcome = Outcome(job.row, job.level, failure="its workers died, perhaps for lack of memory")
            del running[worker], future
            if outcome:
                yield outcome
        for worker in workers.keys() - running.keys() - stuck:
            job, attempt = again.popleft() if again else (next(fresh, None), 1)
            if job:
                future = client.submit(_run, job, workers[worker], workers=[worker], pure=False)
                running[worker] = _Running(future, job, attempt, time.monotonic())
        if not running and again:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            idle_looks += 1
            if idle_looks == _LOOKS_BEFORE_A_WARNING:
                warnings.warn("The scheduler has no free worker. The jobs wait for one.", stacklevel=2)
        elif running:
            idle_looks = 0
            with client.as_current(), suppress(TimeoutError):
                wait([entry.future for entry in running.values()], _SECONDS_BETWEEN_LOOKS, "FIRST_COMPLETED")


def _fetch(future: Any) -> Outcome | None:
    """Nothing, if the worker has died since it finished. Dask would wait for it to come back."""
    try:
        return future.result(timeout=_SECONDS_TO_FETCH)
    except (TimeoutError, CancelledError):
        return None


def _run(job: Job, threads: int) -> Outcome:
    start_worker(threads)
    with threadpool_limits(threads):
        return run_job(job)
