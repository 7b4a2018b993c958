"""Label nested subsets of the frames on every core."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import joblib
import numpy as np

from mfjax.data import Dataset, write
from mfjax.data.levels import CORRELATED_METHODS
from mfjax.data.store import read_store
from mfjax.errors import MfjaxError
from mfjax.labelling.compiled import start_worker, worth_compiling
from mfjax.labelling.job import Job, run_job
from mfjax.labelling.ledger import Ledger
from mfjax.labelling.networks import METHOD, NetworkFile
from mfjax.labelling.properties import HAMILTONIAN, parse_properties
from mfjax.labelling.requests import check_request, parse_requests

_SECONDS_BETWEEN_SAVES = 30.0
_FAILURES_SHOWN = 5


def label(
    data: Dataset,
    levels: Sequence[str] | str | Mapping[str, Sequence[str]],
    *,
    network: str | Path | None = None,
    properties: Sequence[str] | str = (),
    hamiltonian: bool = False,
    tda: bool = True,
    grid_level: int | None = None,
    auxbasis: str | None = None,
    seed: int | None = 0,
    max_cycles: int = 100,
    workers: int | None = None,
    output: str | Path | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Dataset:
    """Compute the labels that `data` lacks, and return it with them and their CPU times.

    A job that does not converge leaves a gap, and a warning names it.

    Args:
        levels: Each is `method/basis` or `method/basis:COUNT`. A count takes the first frames of one
            shuffled order, so smaller subsets lie inside larger ones. Or the ids of the frames by level,
            as in `Plan.jobs`.
        network: The file of a Hamiltonian network, whose energies are the level `network`.
        properties: Any of `electronic_dipole`, `excitation_1`, `excitation_2`, ... besides the energy.
        hamiltonian: Keep the Fock matrices of the HF and DFT levels.
        tda: Compute excitations in the Tamm-Dancoff approximation, or else by full linear response.
        seed: Decides the shuffle. None keeps the frames' own order.
        workers: Processes to use; by default one per core.
        output: A file to keep up to date while the jobs run. Labels that it already holds are kept.
    """
    if output is not None and Path(output).exists():
        data = _resumed(data, Path(output))
    wanted = tuple(parse_properties([properties] if isinstance(properties, str) else properties, tda))
    order = np.arange(len(data)) if seed is None else np.random.default_rng(seed).permutation(len(data))
    file, levels = (
        None if network is None else NetworkFile.open(network),
        [levels] if isinstance(levels, str) else levels,
    )
    chosen = parse_requests(data, levels, order.tolist(), grid_level, auxbasis, file)
    keeps_fock = {
        level: hamiltonian and level.method not in (*CORRELATED_METHODS, METHOD) for level in chosen
    }
    if hamiltonian and not any(keeps_fock.values()):
        raise MfjaxError("Only HF and DFT levels have a Fock matrix. Add one, or ask for no Hamiltonian.")
    for level, rows in chosen.items():
        if rows:
            check_request(data[sorted(rows)], level, wanted)
        if rows and file and level.network:
            file.net.frames(data[sorted(rows)])

    ledger = Ledger(data, list(chosen), wanted)
    bare = Dataset(data.ids, data.numbers, data.positions, data.charges, data.spins, {}, {}, ())
    workers, todo = workers or joblib.cpu_count(), []
    for level, rows in chosen.items():
        places = {
            row: i / len(rows) for i, row in enumerate(rows) if ledger.lacks(row, level, keeps_fock[level])
        }
        theory = file.net.level if file and level.network else level
        compiled = worth_compiling(bare[list(places)], theory, wanted, workers).tolist()
        todo += [
            (place, row, level, fast) for (row, place), fast in zip(places.items(), compiled, strict=True)
        ]
    # The levels advance together, so an interrupted campaign is still nested and the time left is steady.
    todo.sort(key=lambda entry: entry[0])
    jobs = (
        Job(bare[row], row, level, wanted, keeps_fock[level], tda, max_cycles, compiled, file)
        for _, row, level, compiled in todo
    )
    # Joblib shares the cores among its workers' BLAS and OpenMP threads.
    pool = joblib.Parallel(
        max(1, min(workers, len(todo))), return_as="generator_unordered", initializer=start_worker
    )

    failures, gained, saved_at = [], False, time.monotonic()
    if progress:
        progress(0, len(todo))
    try:
        for done, outcome in enumerate(pool(map(joblib.delayed(run_job), jobs)), start=1):
            assert outcome is not None
            ledger.record(outcome)
            gained |= bool(outcome.values)
            if outcome.failure:
                failures.append(f"frame {data.ids[outcome.row]} at {outcome.level.name}: {outcome.failure}")
            if progress:
                progress(done, len(todo))
            if output is not None and gained and time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                write(ledger.dataset(), output)
                saved_at = time.monotonic()
    finally:
        if output is not None and (gained or not todo):
            write(ledger.dataset(), output)
    if failures:
        listing = "".join(f"\n  {failure}" for failure in failures[:_FAILURES_SHOWN])
        remedy = "Check the geometries, or allow more cycles."
        message = f"{len(failures)} of {len(todo)} jobs failed. {remedy}{listing}"
        if not gained:
            raise MfjaxError(message)
        warnings.warn(message, stacklevel=2)
    return ledger.dataset()


def _resumed(data: Dataset, output: Path) -> Dataset:
    """The dataset in `output`, if carrying on from it loses nothing of `data`."""
    stored = read_store(output)
    same = stored.ids == data.ids and all(
        np.array_equal(getattr(stored, name), getattr(data, name))
        for name in ("numbers", "positions", "charges", "spins")
    )
    if not (same and _known(data) <= _known(stored)):
        raise MfjaxError(f"{output} already holds other data. Remove it, or choose another output.")
    return stored


def _known(data: Dataset) -> set[tuple[str, str, int]]:
    """The property, level and row of every label."""
    masks = {(HAMILTONIAN, level): matrices.mask for level, matrices in data.hamiltonians.items()}
    for name, labels in data.labels.items():
        masks |= {(name, level): mask for level, mask in zip(labels.levels, labels.mask.T, strict=True)}
    return {(*key, row) for key, mask in masks.items() for row in np.flatnonzero(mask).tolist()}
