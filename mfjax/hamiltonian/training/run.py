"""`train`: from datasets to a network."""

import json
import math
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx

from mfjax.data import Dataset, Level, Matrices
from mfjax.data.geometry import check_geometry
from mfjax.data.readers.reading import Source, as_dataset
from mfjax.disk.files import sole_writer
from mfjax.errors import MfjaxError
from mfjax.hamiltonian.equivariant.calibration import Calibration
from mfjax.hamiltonian.equivariant.correction import Correction
from mfjax.hamiltonian.equivariant.layers import Sizes
from mfjax.hamiltonian.equivariant.layout import Layout
from mfjax.hamiltonian.equivariant.widening import keeping, widened
from mfjax.hamiltonian.inputs.checks import check_domain
from mfjax.hamiltonian.inputs.levels import choose_level, matrices_at
from mfjax.hamiltonian.loading import shipped_for
from mfjax.hamiltonian.network import Network
from mfjax.hamiltonian.storage import digest
from mfjax.hamiltonian.training.budget import Budget
from mfjax.hamiltonian.training.checkpoints import Checkpoints, saved_step
from mfjax.hamiltonian.training.feeds import Labelled, Unlabelled
from mfjax.hamiltonian.training.history import Entry, History
from mfjax.hamiltonian.training.loop import Descent, Progress, compiling
from mfjax.hamiltonian.training.optimiser import PLAIN, WHITENED, Optimiser
from mfjax.hamiltonian.training.pieces import Factory, Loss, Pieces
from mfjax.runtime.devices import is_first_host, together
from mfjax.runtime.precision import is_float32

DEFAULT_MINUTES = 5.0
_RATE = 1e-2
_FINE_TUNING_RATE = 3e-3
_PAPERS_FINE_TUNING_RATE = 5e-4  # in the direct form, where the Coulomb response makes its gradient noisy


def train(
    labelled: Source | None = None,
    unlabelled: Source | None = None,
    *,
    level: str | Level | None = None,
    grid_level: int | None = None,
    auxbasis: str | None = None,
    start: Network | None = None,
    adapter: bool = False,
    loop: bool | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    self_consistency_weight: float = 1.0,
    method: str | Factory | None = None,
    truncation: float | None = None,
    loss: Loss | None = None,
    label_loss: Loss | None = None,
    optimiser: Optimiser | None = None,
    sizes: Sizes | None = None,
    backbone: nnx.Module | None = None,
    batches: int | None = None,
    seed: int = 0,
    checkpoint: str | Path | None = None,
    checkpoint_seconds: float = 60.0,
    progress: Progress | None = None,
    on_record: Callable[[Network, Entry], None] | None = None,
) -> tuple[Network, History]:
    """Minimise `label loss + self_consistency_weight · self-consistency loss`. Either term works alone.

    Args:
        labelled: Frames with Fock matrices. Those without one are left out.
        unlabelled: Frames for the self-consistency term. Any Fock matrices that they hold are never read.
        level: The level of theory, with `grid_level` and `auxbasis`. Labels bring their own, and a conflict
            is refused. Otherwise the defaults are those of `start`, or of `mfjax.label` at PBE/def2-SVP.
        start: A network to go on from, such as a `pretrained` one. It is not changed. The frames may bring
            further elements and charges, and the level may differ from its own in all but the basis.
        adapter: Freeze the backbone of `start`, and train a small branch beside it.
        loop: Whether a new network predicts through the Coulomb loop, as by default, or gives the whole Fock
            matrix directly, as the paper's does. `start` and a checkpoint bring their own form.
        minutes: The limit on the whole call, preparation and compilation included.
        steps: The limit on updates; 0 gives the untrained network. With `steps` alone a run is reproducible.
            With neither limit it takes 5 minutes.
        method: How unlabelled frames teach. "replay", the default, rebuilds the Fock matrix of each
            frame's prediction once, and trains on the growing pool of results. "paper" is
            `self_consistency_loss`, differentiated through `dft.eigh`, the Fock build and the loop. Or give a
            function that makes your own `Term` from a `Setup`.
        truncation: With "paper", clip the factors 1/gap in the gradient of `dft.eigh` at this size, in 1/Eh.
        loss: A pure `loss(h, system)` for the unlabelled frames, in place of `self_consistency_loss`.
        label_loss: A pure `loss(h, label, system)` for the labelled ones, in place of `label_loss`.
        optimiser: An Optax transformation with its own learning rate, in place of Muon and its schedule.
        sizes: Those of a new network's built-in backbone.
        backbone: For a new network, an NNX module from a `Graph` to features of its atoms. It is not changed.
        batches: How many batches, of one or two frames, make a step: by default one for each device, and
            else a multiple of that. With the same number, any set of devices takes the same steps.
        checkpoint: A folder in which the run is saved every `checkpoint_seconds`. The same call goes on
            from there, and the limits count what was spent before. A full disk gives only a warning.
        progress: Called with the fraction done and a line of status.
        on_record: Called with the network as it is then and each entry of `History.records`.
    """
    budget = Budget(DEFAULT_MINUTES if minutes is None and steps is None else minutes, steps)
    progress = progress or (lambda fraction, status: None)
    labelled, unlabelled = (None if part is None else as_dataset(part) for part in (labelled, unlabelled))
    _check_options(labelled, unlabelled, self_consistency_weight, seed)
    pieces = Pieces.checked(
        method,
        loss,
        label_loss,
        optimiser,
        truncation,
        labelled=labelled is not None,
        unlabelled=unlabelled is not None,
    )
    batches = jax.device_count() if batches is None else batches
    if batches < 1 or batches % jax.device_count():
        raise MfjaxError(
            f"{batches} batches cannot be shared by {jax.device_count()} devices. Give a multiple."
        )
    if adapter and start is None:
        raise MfjaxError("An adapter is trained beside a frozen network. Give one to start from.")
    if start is not None and (sizes is not None or backbone is not None):
        raise MfjaxError("The starting network has its sizes and its backbone. Leave them out, or `start`.")
    if start is not None and loop not in (None, start.loop):
        form = "through the Coulomb loop" if start.loop else "directly"
        raise MfjaxError(f"The starting network predicts {form}, and keeps its form. Ask for no other.")
    if not checkpoint_seconds >= 0:
        raise MfjaxError(f"checkpoint_seconds is {checkpoint_seconds}. Give 0 or more.")
    unlabelled = unlabelled if self_consistency_weight > 0 else None
    level = choose_level(labelled, start.level if start else None, level, grid_level, auxbasis)
    labelled, labels = (None, None) if labelled is None else matrices_at(labelled, level)
    datasets = [data for data in (labelled, unlabelled) if data is not None]
    layout = Layout.for_basis(level.basis, datasets)
    layout = start.model.layout.including(layout) if start else layout
    for data in datasets:
        check_domain(data, layout.elements)
        check_geometry(data)

    loop = _saved_form(checkpoint) if loop is None else loop
    shipped = shipped_for(level, datasets) if loop and not (start or sizes or backbone) else None
    progress(0.0, f"preparing a new network, though {shipped} ships with mfjax" if shipped else "preparing")
    if start:
        model = widened(start.model, layout, level.basis)
    else:
        model = Correction.untrained(layout, level.basis, sizes, seed, backbone, loop)
    model = replace(model.with_adapter(seed), frozen=True) if adapter else model
    states = pieces.states(model)
    descends = (WHITENED if model.loop else PLAIN) if optimiser is None else optimiser
    settings: dict[str, Any] = {"seed": seed, "adapter": adapter, "batches": batches} | pieces.names()
    if sizes not in (None, Sizes()):
        settings["sizes"] = asdict(model.sizes)
    if model.loop:
        settings["loop"] = True
    if pieces.truncation:
        settings["truncation"] = pieces.truncation
    if is_float32():
        settings["float32"] = True
    if unlabelled is not None:
        settings |= {"method": pieces.method_name, "self_consistency_weight": float(self_consistency_weight)}
    rng = np.random.default_rng(seed)
    known = None if labelled is None or labels is None else Labelled(labelled, labels, level, model, rng)
    unknown = None if unlabelled is None else Unlabelled(unlabelled, pieces.level(level, model), model, rng)
    feeds = [feed for feed in (known, unknown) if feed]
    terms = pieces.terms(known, unknown, float(self_consistency_weight), batches, budget, rng)
    known_charges = set(start.charges if start else ())
    charges = known_charges.union(*(data.charges.tolist() for data in datasets))

    def network(model: Correction, charges: set[int], runs: list[dict[str, Any]]) -> Network:
        provenance = json.dumps([*(start.provenance if start else []), *runs])
        return Network(model, level, tuple(sorted(charges)), provenance)

    def observe(model: Correction, record: Entry) -> None:
        if on_record:
            on_record(network(model, charges, []), record)

    with ExitStack() as background:
        for part in (*feeds, *terms):
            background.enter_context(closing(part))
        checkpoints = None
        if checkpoint is not None:
            run = settings | states | _fingerprints(labelled, labels, unlabelled, start)
            run["level"] = str(level)
            with together():
                if is_first_host():
                    background.enter_context(sole_writer(checkpoint))
                checkpoints = Checkpoints(checkpoint, run, checkpoint_seconds)
                background.enter_context(closing(checkpoints))
        snapshot = checkpoints and checkpoints.latest()
        background.enter_context(compiling(model, terms, descends, budget))
        if not snapshot and not (start and start.elements == layout.elements):
            fitted = _calibrate(layout, known, unknown, budget)
            model = replace(model, calibration=keeping(start.model, layout, fitted) if start else fitted)
        # The few held-out frames may well lack a new element or charge, and would then favour the start.
        is_wider = start and (start.elements != layout.elements or charges != known_charges)
        ranks = pieces.residual_ranks(terms) and not is_wider
        descent = Descent(model, terms, feeds, descends, budget, progress, observe, ranks=ranks)
        if snapshot:
            descent.restore(snapshot)
        progress(budget.fraction_of_call, "compiling")
        noisy = unknown and pieces.method == "paper" and not model.loop
        fine_rate = _PAPERS_FINE_TUNING_RATE if noisy else _FINE_TUNING_RATE
        outcome = descent.run(fine_rate if start else _RATE, checkpoints)

    history = History(
        level=str(level),
        steps=budget.steps,
        best_step=outcome.best_step,
        seconds=budget.now(),
        labels=len(known.used) if known else 0,
        unlabelled=len(unknown.used) if unknown else 0,
        skipped=outcome.skipped,
        unconverged=unknown.unconverged if unknown else 0,
        fock_builds=dict(sum((feed.builds() for feed in feeds), Counter())),
        records=outcome.records,
        shipped=shipped,
    )
    run = {
        key: value for key, value in asdict(history).items() if key not in ("records", "shipped")
    } | settings
    progress(1.0, f"{budget.steps} steps")
    return network(
        outcome.model, charges if outcome.best_step or not start else known_charges, [run]
    ), history


def _check_options(labelled: Dataset | None, unlabelled: Dataset | None, weight: float, seed: int) -> None:
    if labelled is None and unlabelled is None:
        raise MfjaxError("There is nothing to train on. Give labelled frames, unlabelled frames or both.")
    if any(data is not None and len(data) == 0 for data in (labelled, unlabelled)):
        raise MfjaxError("A dataset has no frames. Give it some, or leave it out.")
    if not 0 <= weight < math.inf or (weight == 0 and labelled is None):
        raise MfjaxError(f"The self-consistency weight is {weight}. Give a positive number.")
    if seed < 0:
        raise MfjaxError(f"The seed is {seed}. Give 0 or more.")


def _saved_form(checkpoint: str | Path | None) -> bool:
    """Whether the run in a checkpoint has the loop. A new run has."""
    with together():
        if checkpoint is None or saved_step(checkpoint) is None:
            return True
        return "loop" in Checkpoints(checkpoint, {}).saved_run()


def _fingerprints(
    labelled: Dataset | None, labels: Matrices | None, unlabelled: Dataset | None, start: Network | None
) -> dict[str, str]:
    """What a checkpoint must share with a run. The first label stands for all, which may be gigabytes."""
    frames = [data and (data.numbers, data.positions, data.charges) for data in (labelled, unlabelled)]
    return {
        "labelled frames": digest((frames[0], labels and labels[0])),
        "unlabelled frames": digest(frames[1]),
        "starting network": digest(start and start.model),
    }


def _calibrate(
    layout: Layout, known: Labelled | None, unknown: Unlabelled | None, budget: Budget
) -> Calibration:
    """Fock builds are spent on offsets and scales only if the labels are few or leave an element out."""
    examples = known.examples(budget) if known else []
    covered = known is not None and np.isin(layout.elements, known.frames.data.numbers).all()
    if unknown and not (covered and len(examples) >= unknown.n_examples):
        examples += unknown.examples(budget)
    return Calibration.fit(layout, examples)
