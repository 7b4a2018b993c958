"""Label nested subsets of the frames on every core."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import joblib
import numpy as np

from mfjax import dft
from mfjax.data import Dataset, Level
from mfjax.data.geometry import check_geometry
from mfjax.data.readers.reading import Source, as_dataset
from mfjax.data.tables.jobs import read_jobs
from mfjax.disk.files import sole_writer
from mfjax.disk.overwriting import check_output
from mfjax.errors import FailedJobsError, MfjaxError
from mfjax.labelling import cluster, pool
from mfjax.labelling.calculation.compiled import compiled_shapes
from mfjax.labelling.calculation.job import Job, Outcome
from mfjax.labelling.calculation.networks import NetworkFile
from mfjax.labelling.calculation.properties import ENERGY, SPIN, asks_for_forces, parse_properties
from mfjax.labelling.journal import Journal
from mfjax.labelling.ledger import Ledger
from mfjax.labelling.requests import (
    check_request,
    has_fock_matrix,
    parse_requests,
    rough_costs,
    with_potentials,
)
from mfjax.names import split_names
from mfjax.runtime.precision import outside_float32

_FAILURES_SHOWN = 5
_REMEDY = "Check the geometries, or allow more cycles or time."


def label(
    data: Source,
    levels: Sequence[str] | str | None = None,
    *,
    plan: Mapping[str, Sequence[str]] | str | Path | None = None,
    network: str | Path | None = None,
    properties: Sequence[str] | str = (),
    hamiltonian: bool = False,
    tda: bool = True,
    grid_level: int | None = None,
    auxbasis: str | None = None,
    shuffle: bool = True,
    seed: int = 0,
    max_cycles: int = 100,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    output: str | Path | None = None,
    progress: Callable[[float, str], None] | None = None,
) -> Dataset:
    """Compute the labels that `data` lacks, and return it with them and their CPU times.

    A job that fails leaves a gap, and a warning names it.

    Args:
        levels: Each is `method/basis`, `gfn2-xtb` or `gfn1-xtb`, and may end in `:COUNT`. A count takes
            the first frames of one shuffled order, so smaller subsets lie inside larger ones.
        plan: Or the ids of the frames by level, as in `Plan.jobs`, or the file of a saved plan. Its jobs
            compute forces at a level whose labels mostly have them.
        network: The file of a Hamiltonian network, or a shipped one's level, for the level `network`.
        properties: Any of `forces`, `electronic_dipole`, `excitation_1`, ... besides the energy.
            Open shells are unrestricted, and bring `spin_squared` with them.
        hamiltonian: Keep the Fock matrices of the HF and DFT levels.
        tda: Compute excitations in the Tamm-Dancoff approximation, or else by full linear response.
        shuffle: Whether a count takes random frames, which `seed` decides, or the first ones.
        workers: Processes to use; by default one per core.
        scheduler: The address of a Dask scheduler, whose workers take their place. Dear jobs start first.
        timeout: The seconds after which a job is given up.
        output: A file to keep up to date while the jobs run. If it exists, the jobs carry on from it.
            It is refused if `data` has since had a label added, changed or removed.
        progress: Called with the fraction done and a line of status.
    """
    if (levels is None) == (plan is None):
        raise MfjaxError("Give either levels, such as pbe/def2-svp, or a plan.")
    if scheduler and workers:
        raise MfjaxError("A scheduler brings its own workers. Leave their number out.")
    data = as_dataset(data)
    with outside_float32(), ExitStack() as stack:
        journal = None if output is None else Journal(Path(output), tda)
        if journal:
            check_output(journal.output, "dataset")
            stack.enter_context(sole_writer(journal.output))
            data = journal.resume(data)
        asked = split_names(properties)
        order = np.random.default_rng(seed).permutation(len(data)) if shuffle else np.arange(len(data))
        settings = grid_level, auxbasis
        if plan is not None and settings == (None, None):  # a plan goes on with those of its pilot
            settings = next(
                ((x.grid_level, x.auxbasis or "none") for x in data.theory if x.network), settings
            )
        file = None if network is None else NetworkFile.open(network, *settings)
        plan = read_jobs(Path(plan), data) if isinstance(plan, str | Path) else plan
        requests = split_names(levels) if plan is None else plan
        chosen = parse_requests(data, requests, order.tolist(), grid_level, auxbasis, file)
        chosen = {with_potentials(level, data, rows): rows for level, rows in chosen.items()}
        open_shell = any(data.spins[rows].any() for rows in chosen.values())
        wanted = tuple(parse_properties([*asked, *([SPIN.name] if open_shell else [])], tda))
        keeps_fock = {level: hamiltonian and has_fock_matrix(level) for level in chosen}
        pilot = data.labels.get(ENERGY.name) if plan is not None else None
        keeps_forces = {
            level: asks_for_forces(asked) or bool(pilot and pilot.mostly_have_forces(level.name))
            for level in chosen
        }
        if hamiltonian and not any(keeps_fock.values()):
            raise MfjaxError("Only HF and DFT levels have a Fock matrix. Add one, or ask for no Hamiltonian.")
        ledger = Ledger(data, list(chosen), wanted)
        bare = data.bare()
        client = stack.enter_context(cluster.connect(scheduler)) if scheduler else None
        workers = max(len(client.nthreads()), 1) if client else workers or joblib.cpu_count()
        todo: list[tuple[float, int, Level, dft.Shape | None]] = []
        for level, rows in chosen.items():
            places = {
                row: i / len(rows)
                for i, row in enumerate(rows)
                if ledger.lacks(row, level, keeps_fock[level], keeps_forces[level])
            }
            frames, net = bare[sorted(places)], file.net if file and level.network else None
            if places:
                check_geometry(frames)
                check_request(frames, level, wanted, keeps_fock[level], keeps_forces[level])
                if net:
                    net.frames(frames)
            shapes = [None] * len(frames) if net else compiled_shapes(frames, level, wanted, workers)
            # On many workers, a dear job that started last would leave the others idle. On few, the levels
            # advance together, so that an interrupted campaign is still nested and the time left is steady.
            ranks = (
                (-rough_costs(frames, level)).tolist() if client else [places[row] for row in sorted(places)]
            )
            todo += [
                (rank, row, level, shape)
                for rank, row, shape in zip(ranks, sorted(places), shapes, strict=True)
            ]
        todo.sort(key=lambda entry: entry[0])
        jobs = (
            Job(
                bare[row : row + 1],
                row,
                level,
                wanted,
                keeps_fock[level],
                keeps_forces[level],
                tda,
                max_cycles,
                shape,
                file,
            )
            for _, row, level, shape in todo
        )
        if client:
            outcomes = cluster.run_jobs(client, jobs, timeout)
        else:
            outcomes = pool.run_jobs(jobs, max(1, min(workers, len(todo))), timeout)
        stack.enter_context(closing(outcomes))
        _collect(outcomes, len(todo), data, ledger, journal, progress or (lambda fraction, status: None))
    return ledger.dataset()


def _collect(
    outcomes: Iterator[Outcome],
    total: int,
    data: Dataset,
    ledger: Ledger,
    journal: Journal | None,
    progress: Callable[[float, str], None],
) -> None:
    """Record each outcome as it comes. A new output that gains no label is removed again."""
    failures, gained, is_new = [], False, journal and not journal.output.exists()
    if journal:
        journal.write(ledger)
        journal.failures.unlink(missing_ok=True)
    progress(0.0, f"0 of {total} jobs")
    try:
        for done, outcome in enumerate(outcomes, start=1):
            ledger.record(outcome)
            gained |= bool(outcome.values)
            if journal:
                journal.add(outcome, data, ledger)
            if outcome.failure:
                failures.append(f"frame {data.ids[outcome.row]} at {outcome.level.name}: {outcome.failure}")
            progress(done / total, f"{done} of {total} jobs")
    finally:
        if journal and gained:
            journal.write(ledger)
        elif journal and is_new and total:
            journal.output.unlink()
    if failures:
        listing = "".join(f"\n  {failure}" for failure in failures[:_FAILURES_SHOWN])
        record = f" {journal.failures} lists them." if journal else ""
        message = f"{len(failures)} of {total} jobs failed.{record} {_REMEDY}{listing}"
        if not gained:
            raise FailedJobsError(message)
        warnings.warn(message, stacklevel=3)
