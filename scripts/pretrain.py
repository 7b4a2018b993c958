"""Train a network that ships with mfjax, with no labels. Run it from the root of a clone:

python -m scripts.pretrain pbe/def2-svp [--rounds N] [--afresh]

Each round goes on from the last with new frames, and replaces the network in mfjax/hamiltonian/weights,
whose provenance tells which round is next. A run that is stopped goes on from its checkpoint in
cache/pretraining. The solved frames are kept there too, and a round trains on all that it finds.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from benchmarks.common import organic_molecules
from benchmarks.common.measure import CACHE
from mfjax import Dataset, Level, hamiltonian
from mfjax.hamiltonian import Network
from mfjax.hamiltonian.equivariant.correction import Correction, Padding, linearise, pull_back
from mfjax.hamiltonian.inputs.prepared import centred_batch
from mfjax.hamiltonian.loading import file_of
from mfjax.hamiltonian.training.checkpoints import Snapshot
from mfjax.hamiltonian.training.terms import Gradient, label_gradient


class Round(NamedTuple):
    """A step trains on `frames`, and a new frame is solved for every `uses` that are trained on."""

    steps: int
    frames: int
    uses: int


class Recipe(NamedTuple):
    """The first round starts from the weights of the network `parent`, or from nothing."""

    auxbasis: str
    rounds: tuple[Round, ...]
    parent: str | None = None


RECIPES = {
    # N holds no Coulomb matrix, so without exact exchange the smaller auxiliary basis changes it little.
    "pbe/def2-svp": Recipe("def2-universal-jfit", (Round(10000, 2, 24), Round(8000, 3, 40))),
    "b3lyp/def2-svp": Recipe("def2-universal-jkfit", (Round(4000, 2, 40),), parent="pbe/def2-svp"),
}
SHARES = {"qm9": 0.5, "spice": 0.4, "conformers": 0.1}
MOST_ATOMS = 32
SHAKING = 0.06  # Å: the most by which a coordinate of an equilibrium geometry moves, as a deviation
_DRAWN = 4000  # frames for a round, of which it solves the first
_RARE, _FAVOUR = (9, 15, 16, 17), (1.5, 4, 1.5, 2)  # how much likelier a frame with each element is drawn
_FEWEST_SOLVED, _LAST_SOLUTION = 16, 0.85
_ATOM_GRAIN, _ORBITALS_PER_ATOM = 2, 10


class Solved(NamedTuple):
    frame: Dataset
    target: np.ndarray


class StoredReplay(hamiltonian.ReplayTerm):
    """Replay whose pool is a folder, so that it outlasts a round, and whose steps mix sizes of molecule.

    Each frame is padded to about its own size: a long run repays the further compilations.
    """

    def __init__(self, setup: hamiltonian.Setup, folder: Path, number: int, plan: Round) -> None:
        super().__init__(setup)
        self.folder, self.number, self.plan = folder, number, plan
        folder.mkdir(parents=True, exist_ok=True)
        paths = sorted(folder.glob("*-*.npz"), key=lambda path: path.stat().st_mtime)
        self.solved = {path.name: _read(path) for path in paths}
        self.owed = 0.0

    def gradient(self, model: Correction) -> Gradient:
        self.owed += (self.budget.fraction < _LAST_SOLUTION) * self.plan.frames / self.plan.uses
        while (self.owed >= 1 or len(self.solved) < _FEWEST_SOLVED) and (draw := next(self.draws, None)):
            self.owed = max(self.owed - 1, 0)
            for row, *found in draw.apply(lambda prepared: self.solve(model, *prepared) or [-1]):
                self.feed.unconverged += not found
                if found:
                    self._store(int(row), found[0])
        chosen = self._sample(list(self.solved.values()), self.plan.frames)
        gradients, errors = zip(*(self._towards(model, *solved) for solved in chosen), strict=True)
        return _added(gradients), {"replay_error": float(np.mean(errors))}

    def snapshot(self) -> Snapshot:
        return Snapshot({}, {"replay": self.rng.bit_generator.state})

    def restore(self, snapshot: Snapshot) -> None:
        self.rng.bit_generator.state = snapshot.notes["replay"]

    def _store(self, row: int, target: np.ndarray) -> None:
        frames, draft = self.feed.frames, self.folder / "unfinished.npz"
        (numbers, positions), n = frames.data.frame(row), frames.n_orbitals[row]
        np.savez(draft, numbers=numbers, positions=positions, target=target[:n, :n])
        path = draft.replace(self.folder / f"{self.number}-{row}.npz")
        self.feed.used.add(row)
        self.solved[path.name] = _read(path)

    def _towards(self, model: Correction, frame: Dataset, target: np.ndarray) -> tuple:
        needed = max(frame.n_atoms[0], len(target) / _ORBITALS_PER_ATOM, 8)
        atoms = _ATOM_GRAIN * int(np.ceil(needed / _ATOM_GRAIN))
        padding = Padding(_ORBITALS_PER_ATOM * atoms, atoms - 1)
        learned, linearisation = linearise(model, centred_batch(frame, [0], atoms), padding)
        wanted = np.pad(target, (0, padding.orbitals - len(target)))[None]
        gradient, error = label_gradient(learned, wanted, np.array([len(target)]), 1 / self.plan.frames)
        return pull_back(linearisation, gradient), error


def _read(path: Path) -> Solved:
    with np.load(path) as stored:
        return Solved(Dataset.from_frames([stored["numbers"]], [stored["positions"]]), stored["target"])


@jax.jit
def _added(gradients: tuple) -> object:
    return jax.tree.map(lambda *parts: sum(parts), *gradients)


def drawn(seed: int) -> Dataset:
    """Frames in `SHARES`. SPICE's are hot already, and two in three of the others are shaken."""
    random, numbers, positions = np.random.default_rng(seed), [], []
    for source, share in SHARES.items():
        data = organic_molecules.frames(source, held_out=False)
        holds = np.equal.outer(data.numbers, _RARE).any(axis=1)
        odds = (data.n_atoms <= MOST_ATOMS) * np.where(holds, _FAVOUR, 1).max(axis=1)
        for row in random.choice(len(data), round(share * _DRAWN), p=odds / odds.sum()):
            z, r = data.frame(row)
            spread = 0 if source == "spice" else SHAKING * max(random.uniform(-0.5, 1), 0)
            numbers.append(z)
            positions.append(r + random.normal(0, spread, r.shape))
    return Dataset.from_frames(numbers, positions)


def inherited(parent: Network, level: Level) -> Network:
    """The weights of `parent` with the offsets and scales of `level`: exact exchange reaches further."""
    own = hamiltonian.train(unlabelled=drawn(seed=0), level=level, steps=0)[0]
    return Network(replace(own.model, weights=parent.model.weights), level, own.charges, own.provenance_json)


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("level", choices=list(RECIPES))
    arguments.add_argument("--rounds", type=int, help="stop after this round")
    arguments.add_argument("--afresh", action="store_true", help="begin with the first round")
    options = arguments.parse_args()
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_compilation_cache_dir", str(CACHE / "pretraining/compiled"))
    recipe, path = RECIPES[options.level], file_of(options.level)
    level = Level.parse(options.level, grid_level=1, auxbasis=recipe.auxbasis)
    folder = CACHE / "pretraining" / level.method
    if path.exists() and not options.afresh:
        net = hamiltonian.load(path)
    else:
        net = recipe.parent and inherited(hamiltonian.pretrained(recipe.parent), level)
    done = sum(run["steps"] > 0 for run in net.provenance) if net else 0
    for number, plan in list(enumerate(recipe.rounds, start=1))[done : options.rounds]:
        net, history = hamiltonian.train(
            unlabelled=drawn(seed=number),
            level=level,
            start=net,
            method=partial(StoredReplay, folder=folder / "solved", number=number, plan=plan),
            steps=plan.steps,
            seed=number,
            checkpoint=folder / f"round-{number}",
            checkpoint_seconds=120,
            on_record=lambda _, record: print(record, flush=True),
        )
        net.save(path)
        hamiltonian.remove_checkpoint(folder / f"round-{number}")
        print(f"Round {number}: {history}", flush=True)


if __name__ == "__main__":
    main()
