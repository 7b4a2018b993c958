"""Jobs on worker processes, each of which can be killed and replaced without disturbing the others."""

import os
import sys
import threading
import time
from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

import joblib
from joblib.externals.loky import ProcessPoolExecutor, process_executor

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
    waiting, idle = iter(jobs), []
    running: dict[Future, tuple[Any, Future, Job]] = {}
    started: dict[Future, float] = {}
    try:
        while True:
            while len(running) < workers and (job := next(waiting, None)):
                process = (
                    idle.pop()
                    if idle
                    else ProcessPoolExecutor(1, initializer=_start, initargs=(os.getpid(),), env=threads)
                )
                # A job's clock starts when its worker answers, since a new one first loads its libraries.
                ready = process.submit(os.getpid)
                running[process.submit(run_job, job)] = process, ready, job
            if not running:
                return
            wait(running, _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED)
            for future, (process, ready, job) in list(running.items()):
                seconds = (
                    time.monotonic() - started.setdefault(future, time.monotonic()) if ready.done() else 0
                )
                if future.done() and future.exception() is None:
                    idle.append(process)
                    outcome = future.result()
                elif future.done() or seconds > (timeout or seconds):
                    cause = (
                        "its process died, perhaps for lack of memory"
                        if future.done()
                        else f"it took over {timeout:g} s"
                    )
                    process.shutdown(kill_workers=True)
                    outcome = Outcome(job.row, job.level, failure=cause)
                else:
                    continue
                del running[future]
                started.pop(future, None)
                yield outcome
    finally:
        for process in (*idle, *(entry[0] for entry in running.values())):
            process.shutdown(kill_workers=True)


def _start(parent: int) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    # Loky takes 300 MB of growth for a leak, and a new process would have to compile the SCF again.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    start_worker(int(os.environ["OMP_NUM_THREADS"].partition(",")[0]))
