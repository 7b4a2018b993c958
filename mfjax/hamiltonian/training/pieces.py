"""What a run descends, and how: the user's own pieces, checked, and the terms that they make."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from mfjax.errors import MfjaxError
from mfjax.hamiltonian.equivariant.correction import Correction
from mfjax.hamiltonian.equivariant.custom import probed
from mfjax.hamiltonian.losses import self_consistency_loss
from mfjax.hamiltonian.network import digest
from mfjax.hamiltonian.training.budget import Budget
from mfjax.hamiltonian.training.feeds import Labelled, Unlabelled
from mfjax.hamiltonian.training.optimiser import Optimiser
from mfjax.hamiltonian.training.replay import ReplayTerm
from mfjax.hamiltonian.training.terms import LabelTerm, Loss, LossTerm, SelfConsistencyTerm, Setup, Term
from mfjax.names import choose

Factory = Callable[[Setup], Term]
_FACTORIES: dict[str, Factory] = {"replay": ReplayTerm, "paper": SelfConsistencyTerm}
METHODS = tuple(_FACTORIES)
"""The ways in which `train` learns from unlabelled frames."""
_MOST_ATOMS_IN_PAIRS = 12  # larger molecules come singly: one has edges enough to repay an update


@dataclass(frozen=True)
class Pieces:
    """The arguments of `train` of these names. With a `loss`, the `method` is the paper's."""

    method: str | Factory
    loss: Loss | None
    label_loss: Loss | None
    optimiser: Optimiser | None

    @classmethod
    def checked(
        cls, method: Any, loss: Any, label_loss: Any, optimiser: Any, *, labelled: bool, unlabelled: bool
    ) -> "Pieces":
        for name, function in {"loss": loss, "label_loss": label_loss}.items():
            if function is not None and not callable(function):
                raise MfjaxError(f"The {name} is {function!r}. Give a function.")
        if method is None:
            method = "replay" if loss is None else "paper"
        if isinstance(method, str):
            method = choose("method", method, METHODS)
        elif not _takes_a_setup(method):
            raise MfjaxError("A `method` makes a `Term` from a `Setup`. Give a function of H as `loss`.")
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
        return cls(method, None if loss is self_consistency_loss else loss, label_loss, optimiser)

    @property
    def has_own_loss(self) -> bool:
        return self.loss is not None or self.label_loss is not None

    @property
    def method_name(self) -> str:
        return self.method if isinstance(self.method, str) else _name(self.method)

    def names(self) -> dict[str, str]:
        """The user's own pieces, for a network's provenance."""
        own = {"loss": self.loss, "label_loss": self.label_loss, "optimiser": self.optimiser}
        return {key: _name(piece) for key, piece in own.items() if piece is not None}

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
        term = factory(setup) if self.loss is None else _own_term(setup, self.loss)
        if not isinstance(term, Term):
            raise MfjaxError(f"The method gave {term!r}. It must return a `hamiltonian.Term`.")
        return [term] if term.draws_labels else [*terms, term]

    def fingerprints(
        self, model: Correction, known: Labelled | None, unknown: Unlabelled | None
    ) -> dict[str, str]:
        """What the user's own pieces compute, which a checkpoint must share with a run."""
        found = {}
        if model.backbone is not None:
            found["backbone"] = _traced(lambda: probed(model.backbone, model.layout))
        optimiser: Any = self.optimiser
        if optimiser is not None:
            found["optimiser"] = _traced(lambda w: optimiser.update(w, optimiser.init(w), w), model.trainable)
        if unknown and self.loss is not None:
            system = unknown.frames.system(0)
            found["loss"] = _traced(self.loss, system.core, system)
        if known and self.label_loss is not None:
            system = known.frames.system(0)
            found["label_loss"] = _traced(self.label_loss, system.core, system.core, system)
        return found


def _own_term(setup: Setup, loss: Loss) -> Term:
    """A new function is traced anew, and so sees a variable that has changed since an earlier run."""
    return LossTerm(setup, partial(loss))


def _name(piece: Any) -> str:
    return getattr(piece, "__qualname__", type(piece).__name__)


def _takes_a_setup(factory: Any) -> bool:
    try:
        inspect.signature(factory).bind(None)
    except TypeError:
        return False
    return True


def _traced(function: Callable, *arguments: Any) -> str:
    """A fingerprint of a function's operations and constants, such as a learning rate."""
    program = jax.make_jaxpr(partial(function))(*arguments)
    text = re.sub("0x[0-9a-f]+", "", str(program))  # addresses differ from one process to the next
    return digest((np.frombuffer(text.encode(), np.uint8), program.consts))
