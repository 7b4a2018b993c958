"""`train`: from datasets to a network."""

import json
import math
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from mfjax.data import Dataset, Level, Matrices
from mfjax.errors import MfjaxError
from mfjax.hamiltonian.budget import Budget
from mfjax.hamiltonian.calibration import Calibration
from mfjax.hamiltonian.checkpoints import Checkpoints, digest
from mfjax.hamiltonian.checks import check_domain
from mfjax.hamiltonian.history import History
from mfjax.hamiltonian.layers import Sizes
from mfjax.hamiltonian.loop import Descent, Progress, compiling
from mfjax.hamiltonian.model import Model
from mfjax.hamiltonian.network import Network
from mfjax.hamiltonian.orbitals import Layout
from mfjax.hamiltonian.sources import UNLABELLED_EXAMPLES, Labelled, Unlabelled
from mfjax.hamiltonian.terms import LabelTerm, ReplayTerm, SelfConsistencyTerm, Term
from mfjax.hamiltonian.theory import choose_level, labels_at

DEFAULT_MINUTES = 5.0
METHODS = ("gradient", "replay")
_RATE = 1e-2
_FINE_TUNING_RATE = 3e-3


def train(
    labelled: Dataset | None = None,
    unlabelled: Dataset | None = None,
    *,
    level: str | Level | None = None,
    grid_level: int | None = None,
    auxbasis: str | None = None,
    start: Network | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    self_consistency_weight: float = 1.0,
    method: str = "gradient",
    seed: int = 0,
    checkpoint: str | Path | None = None,
    progress: Progress | None = None,
) -> tuple[Network, History]:
    """Minimise `label loss + self_consistency_weight · self-consistency loss`. Either term works alone.

    Args:
        labelled: Frames with Fock matrices. Those without one are left out.
        unlabelled: Frames for the self-consistency term. Any Fock matrices that they hold are never read.
        level, grid_level, auxbasis: The level of theory. Labels and `start` bring their own, and a conflict
            is refused. Otherwise the defaults are those of `mfjax.label`, at `DEFAULT_LEVEL`.
        start: A network to go on from. It is not changed.
        minutes: The limit on the whole call, preparation and compilation included.
        steps: The limit on updates; 0 gives the untrained network. With `steps` alone a run is reproducible.
            With neither limit it takes `DEFAULT_MINUTES`.
        method: How unlabelled frames teach. "gradient" is self-consistency training proper, differentiated
            through the eigenproblem and the Fock build. "replay" iterates each prediction to
            self-consistency once, and trains on the growing pool of results.
        checkpoint: A folder in which the run is saved every minute. The same call goes on from there, and
            the limits then count what was spent before.
        progress: Called with the fraction done and a line of status.
    """
    budget = Budget(DEFAULT_MINUTES if minutes is None and steps is None else minutes, steps)
    progress = progress or (lambda fraction, status: None)
    _check_options(labelled, unlabelled, self_consistency_weight, method, seed)
    unlabelled = unlabelled if self_consistency_weight > 0 else None
    level = choose_level(labelled, start.level if start else None, level, grid_level, auxbasis)
    labelled, labels = (None, None) if labelled is None else labels_at(labelled, level)
    datasets = [data for data in (labelled, unlabelled) if data is not None]
    layout = start.model.layout if start else Layout.for_basis(level.basis, datasets)
    for data in datasets:
        check_domain(data, layout.elements)

    progress(0.0, "preparing")
    settings: dict[str, Any] = {"seed": seed}
    if unlabelled is not None:
        settings |= {"method": method, "self_consistency_weight": float(self_consistency_weight)}
    rng = np.random.default_rng(seed)
    known = None if labelled is None or labels is None else Labelled(labelled, labels, level, layout, rng)
    unknown = None if unlabelled is None else Unlabelled(unlabelled, level, layout, rng)
    sources = [source for source in (known, unknown) if source]
    terms = _terms(known, unknown, method, float(self_consistency_weight), rng)
    model = start.model if start else Model.untrained(layout, Calibration.fit(layout, []), Sizes(), seed)
    with ExitStack() as background:
        for source in sources:
            background.enter_context(closing(source))
        checkpoints = None
        if checkpoint is not None:
            run = settings | _fingerprints(labelled, labels, unlabelled, start) | {"level": str(level)}
            checkpoints = background.enter_context(closing(Checkpoints(checkpoint, run)))
        snapshot = checkpoints and checkpoints.latest()
        if budget.allows_step():
            background.enter_context(compiling(model, terms))
        if not (start or snapshot):
            model = replace(model, calibration=_calibrate(layout, known, unknown, budget))
        descent = Descent(model, terms, sources, budget, progress)
        if snapshot:
            descent.restore(snapshot)
        progress(budget.fraction_of_call, "compiling")
        outcome = descent.run(_FINE_TUNING_RATE if start else _RATE, checkpoints)

    history = History(
        level=str(level),
        steps=budget.steps,
        best_step=outcome.best_step,
        seconds=budget.seconds,
        labels=len(known.used) if known else 0,
        unlabelled=len(unknown.used) if unknown else 0,
        skipped=outcome.skipped,
        fock_builds=dict(sum((source.frames.builds for source in sources), Counter())),
        records=outcome.records,
    )
    run = {key: value for key, value in asdict(history).items() if key != "records"} | settings
    charges = set(start.charges if start else ())
    if outcome.best_step or not start:
        charges.update(charge for data in datasets for charge in data.charges.tolist())
    provenance = json.dumps([*(start.provenance if start else []), run])
    progress(1.0, f"{budget.steps} steps")
    return Network(outcome.model, level, tuple(sorted(charges)), provenance), history


def _check_options(
    labelled: Dataset | None, unlabelled: Dataset | None, weight: float, method: str, seed: int
) -> None:
    if labelled is None and unlabelled is None:
        raise MfjaxError("There is nothing to train on. Give labelled frames, unlabelled frames or both.")
    if any(data is not None and len(data) == 0 for data in (labelled, unlabelled)):
        raise MfjaxError("A dataset has no frames. Give it some, or leave it out.")
    if not 0 <= weight < math.inf or (weight == 0 and labelled is None):
        raise MfjaxError(f"The self-consistency weight is {weight}. Give a positive number.")
    if method not in METHODS:
        raise MfjaxError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    if seed < 0:
        raise MfjaxError(f"The seed is {seed}. Give 0 or more.")


def _fingerprints(
    labelled: Dataset | None, labels: Matrices | None, unlabelled: Dataset | None, start: Network | None
) -> dict[str, str]:
    """What a checkpoint must share with a run. The first label stands for all, which may be gigabytes."""
    frames = [data and (data.numbers, data.positions, data.charges) for data in (labelled, unlabelled)]
    return {
        "labelled frames": digest((frames[0], labels and labels[0])),
        "unlabelled frames": digest(frames[1]),
        "starting network": digest(start),
    }


def _calibrate(
    layout: Layout, known: Labelled | None, unknown: Unlabelled | None, budget: Budget
) -> Calibration:
    """SCF cycles are spent on offsets and scales only if the labels are few or leave an element out."""
    examples = known.examples(budget) if known else []
    covered = known is not None and np.isin(layout.elements, known.frames.data.numbers).all()
    if unknown and not (covered and len(examples) >= UNLABELLED_EXAMPLES):
        examples += unknown.examples(budget)
    return Calibration.fit(layout, examples)


def _terms(
    known: Labelled | None, unknown: Unlabelled | None, method: str, weight: float, rng: np.random.Generator
) -> list[Term]:
    if unknown and method == "replay":
        return [ReplayTerm(unknown, weight, known and LabelTerm(known, 2), rng)]
    # Beside the self-consistency term, labels come singly too, and the network is compiled once for both.
    labels = [LabelTerm(known, 1 if unknown else 2)] if known else []
    return [*labels, SelfConsistencyTerm(unknown, weight)] if unknown else [*labels]
