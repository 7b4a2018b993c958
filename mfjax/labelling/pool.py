"""Jobs on worker processes, each of which can be killed and replaced without disturbing the others.

Loky starts the processes: it neither forks JAX nor runs the user's script again, and it sets their thread
limits before NumPy loads. Its pool would replace a worker that has grown by 300 MB, as compiling makes it.
"""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

import joblib
from joblib.externals.loky.backend import get_context

from mfjax.labelling.calculation.compiled import start_worker
from mfjax.labelling.calculation.job import Job, Outcome, run_job

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_SECONDS_BETWEEN_LOOKS = 0.2


def run_jobs(jobs: Iterable[Job], workers: int, timeout: float | None) -> Generator[Outcome, None, None]:
    """Outcomes as they come. A job fails if it takes over `timeout` seconds, or if its process dies.

    One worker with no timeout is this process itself.
    """
    if workers == 1 and timeout is None:
        yield from map(run_job, jobs)
        return
    share = str(max(joblib.cpu_count() // workers, 1))
    threads = {name: os.environ.get(name, share) for name in _THREAD_VARIABLES}
    waiting, busy = iter(jobs), list[_Worker]()
    try:
        while True:
            while len(busy) < workers and (job := next(waiting, None)):
                busy.append(_Worker(job, threads, timeout or math.inf))
            if not busy:
                return
            wait([worker.pipe for worker in busy], _SECONDS_BETWEEN_LOOKS)
            for worker in busy.copy():
                if outcome := worker.outcome():
                    if not worker.pipe.closed and (job := next(waiting, None)):
                        worker.begin(job)
                    else:
                        worker.stop()
                        busy.remove(worker)
                    yield outcome
    finally:
        for worker in busy:
            worker.stop()


class _Worker:
    """A process and its present job. The first job waits, off the clock, until the libraries are loaded."""

    def __init__(self, job: Job, threads: dict[str, str], timeout: float) -> None:
        self._job, self._timeout, self._deadline = job, timeout, math.inf
        self.pipe, theirs = Pipe()
        loky: Any = get_context("loky")
        self._process = loky.Process(
            target=_serve, args=(theirs, run_job, os.getpid()), env=threads, daemon=True
        )
        with theirs:  # once the process alone holds this end, its death ends the pipe
            self._process.start()

    def begin(self, job: Job) -> None:
        self._job, self._deadline = job, time.monotonic() + self._timeout
        with suppress(OSError):  # `outcome` reports a death
            self.pipe.send(job)

    def outcome(self) -> Outcome | None:
        """Nothing while the job runs. A worker that has died or run out of time is stopped."""
        if self.pipe.poll():
            try:
                outcome = self.pipe.recv()
            except (EOFError, OSError):
                return self._give_up("its process died, perhaps for lack of memory")
            if outcome is None:
                self.begin(self._job)
            return outcome
        if time.monotonic() > self._deadline:
            return self._give_up(f"it took over {self._timeout:g} s")
        return None

    def stop(self) -> None:
        if self._process.is_alive():
            os.kill(self._process.pid, signal.SIGKILL)
        self._process.join()
        self.pipe.close()

    def _give_up(self, cause: str) -> Outcome:
        self.stop()
        return Outcome(self._job.row, self._job.level, failure=cause)


def _serve(pipe: Connection, run: Callable[[Job], Outcome], parent: int) -> None:
    """Send None when ready, and then an outcome for each job."""

    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    start_worker(int(os.environ["OMP_NUM_THREADS"].partition(",")[0]))
    with suppress(EOFError, ConnectionError):
        pipe.send(None)
        while True:
            pipe.send(run(pipe.recv()))
