"""What a run descends, and how: the user's own pieces, checked, and the terms that they make."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import equinox as eqx
import jax
import numpy as np

from mfjax import dft
from mfjax.data import Level
from mfjax.errors import MfjaxError
from mfjax.hamiltonian.equivariant.correction import Correction
from mfjax.hamiltonian.losses import self_consistency_loss
from mfjax.hamiltonian.storage import digest, named_arrays
from mfjax.hamiltonian.training.budget import Budget
from mfjax.hamiltonian.training.feeds import Labelled, Unlabelled
from mfjax.hamiltonian.training.optimiser import Optimiser, initial_state, update
from mfjax.hamiltonian.training.replay import ReplayTerm
from mfjax.hamiltonian.training.terms import LabelTerm, LossTerm, SelfConsistencyTerm, Setup, Term
from mfjax.names import choose
from mfjax.runtime.tracing import tracing

Loss = Callable[..., Any]  # of (h, system), or on labelled frames of (h, label, system)
Factory = Callable[[Setup], Term]
_FACTORIES: dict[str, Factory] = {"replay": ReplayTerm, "paper": SelfConsistencyTerm}
METHODS = tuple(_FACTORIES)
"""The ways in which `train` learns from unlabelled frames."""
_REPLAY_GRID = 1
_MOST_ATOMS_IN_PAIRS = 12  # larger molecules come singly: one has edges enough to repay an update


@dataclass(frozen=True)
class Pieces:
    """The arguments of `train` of these names. With a `loss`, the `method` is the paper's."""

    method: str | Factory
    loss: Loss | None
    label_loss: Loss | None
    optimiser: Optimiser | None
    truncation: float | None

    @classmethod
    def checked(
        cls,
        method: Any,
        loss: Any,
        label_loss: Any,
        optimiser: Any,
        truncation: Any,
        *,
        labelled: bool,
        unlabelled: bool,
    ) -> "Pieces":
        if method is None:
            method = "replay" if loss is None else "paper"
        if isinstance(method, str):
            method = choose("method", method, METHODS)
        else:
            with tracing("A `method` must make a `Term` from a `Setup`", "Give a function of H as `loss`."):
                inspect.signature(method).bind(None)
        if loss is not None and method != "paper":
            raise MfjaxError("A `loss` takes the place of the paper's. Leave out the method.")
        if not unlabelled and (loss is not None or method not in METHODS):
            raise MfjaxError(
                "A `loss` or a `method` of your own acts on unlabelled frames. Give some, or a `label_loss`."
            )
        if not labelled and label_loss is not None:
            raise MfjaxError("A `label_loss` acts on labelled frames. Give some, or a `loss`.")
        if optimiser is not None and not (hasattr(optimiser, "init") and hasattr(optimiser, "update")):
            raise MfjaxError(f"The optimiser is {optimiser!r}. Give one of Optax's, as `optax.adam(1e-3)`.")
        loss = None if loss is self_consistency_loss else loss
        if truncation is not None and not (method == "paper" and loss is None and truncation > 0):
            raise MfjaxError(
                f"The truncation is {truncation}. It clips the factors 1/gap in the gradient of the paper's "
                'loss: give a positive number, with the method "paper" and no loss of your own.'
            )
        return cls(method, loss, label_loss, optimiser, None if truncation is None else float(truncation))

    @property
    def method_name(self) -> str:
        return self.method if isinstance(self.method, str) else _name(self.method)

    def names(self) -> dict[str, str]:
        """The user's own pieces, for a network's provenance."""
        own = {"loss": self.loss, "label_loss": self.label_loss, "optimiser": self.optimiser}
        return {key: _name(piece) for key, piece in own.items() if piece is not None}

    def level(self, level: Level, model: Correction) -> Level:
        """That of the unlabelled frames' builds. With the loop, replay can do with a coarse grid.

        Its targets are the difference of two V_xc on one grid, in which the grid's error cancels: to 0.3 µEh
        for ethanol. Meta-GGAs depend more on the grid, and keep theirs.
        """
        if self.method != "replay" or not model.loop or level.grid_level is None:
            return level
        smooth = dft.Functional.named(level.method).family in ("lda", "gga")
        return replace(level, grid_level=min(level.grid_level, _REPLAY_GRID)) if smooth else level

    def terms(
        self,
        known: Labelled | None,
        unknown: Unlabelled | None,
        weight: float,
        batches: int,
        budget: Budget,
        rng: np.random.Generator,
    ) -> list[Term]:
        """All terms have one size of batch, so that the network is compiled once for each shape."""
        atoms = max(feed.frames.data.n_atoms.max() for feed in (known, unknown) if feed)
        size = batches * (1 if atoms > _MOST_ATOMS_IN_PAIRS or (unknown and self.method == "paper") else 2)
        terms: list[Term] = []
        if known:
            setup = Setup(known, size, 1.0, batches, None, budget, rng)
            terms.append(LabelTerm(setup) if self.label_loss is None else _own_term(setup, self.label_loss))
        if not unknown:
            return terms
        setup = Setup(unknown, size, weight, batches, terms[0] if terms else None, budget, rng)
        factory = _FACTORIES[self.method] if isinstance(self.method, str) else self.method
        factory = partial(SelfConsistencyTerm, truncation=self.truncation) if self.truncation else factory
        term = factory(setup) if self.loss is None else _own_term(setup, self.loss)
        if not isinstance(term, Term):
            raise MfjaxError(f"The method gave {term!r}. It must return a `hamiltonian.Term`.")
        return [term] if term.draws_labels else [*terms, term]

    def residual_ranks(self, terms: list[Term]) -> bool:
        """Whether these terms aim at self-consistency, so that the held-out residual can judge them."""
        return self.label_loss is None and isinstance(terms[-1], ReplayTerm | SelfConsistencyTerm)

    def states(self, model: Correction) -> dict[str, str]:
        """What a checkpoint must share with an own backbone and optimiser. The optimiser is tried here."""
        found, optimiser = {}, self.optimiser
        if own := model.backbone:  # a checkpoint holds its weights, but not its constants
            found["backbone"] = f"{own.name} {_shapes((own.weights, model.weights))} {digest(own.constants)}"
        if optimiser is not None:
            remedy = "If it needs more, as a line search does, write a loop around `Network.untrained`."
            with tracing("The optimiser cannot step from a gradient alone", remedy):
                state = initial_state.eval_shape(model.trainable, optimiser)
                update.eval_shape(state, [model.trainable], np.float32(0), optimiser)
            found["optimiser"] = f"{_name(optimiser)} {_shapes(state.moments)}"
        return found


def _own_term(setup: Setup, loss: Loss) -> Term:
    """The term of a user's loss, which is first tried on one frame's shapes."""
    system, labelled = setup.feed.frames.system(0), isinstance(setup.feed, Labelled)
    name, matrices = ("label_loss", ["h", "label"]) if labelled else ("loss", ["h"])
    remedy = f"Write `{name}({', '.join(matrices)}, system)` with jax.numpy, to give one number for a frame."
    with tracing(f"The {name} cannot be differentiated", remedy):
        eqx.filter_eval_shape(jax.grad(loss), *(system.core for _ in matrices), system)
    # A new function is traced anew, and so sees a variable that has changed since an earlier run.
    return LossTerm(setup, lambda *given: (value := loss(*given), value), name)


def _shapes(tree: Any) -> dict[str, tuple[int, ...]]:
    return {name: leaf.shape for name, leaf in named_arrays(tree).items()}


def _name(piece: Any) -> str:
    piece = piece.func if isinstance(piece, partial) else piece
    return getattr(piece, "__qualname__", type(piece).__name__)
