"""Train a network that ships with mfjax, with no labels. Run it from the root of a clone:

python -m scripts.pretrain pbe/def2-svp [--rounds N]

Each round goes on from the last with new frames, and ends with a usable network in cache/pretraining/.
A run that is stopped goes on from its checkpoint. The frames are those of benchmarks/README.md.
"""

import argparse
from typing import NamedTuple

import jax
import numpy as np

from benchmarks.common import organic_molecules
from benchmarks.common.measure import CACHE
from mfjax import Dataset, Level, hamiltonian
from mfjax.hamiltonian.equivariant.correction import Correction, Padding, linearise, pull_back
from mfjax.hamiltonian.inputs.prepared import centred_batch
from mfjax.hamiltonian.training.feeds import Target
from mfjax.hamiltonian.training.terms import Gradient, label_gradient


class Round(NamedTuple):
    steps: int
    batches: int


ROUNDS = (Round(4000, 2), Round(5000, 3), Round(8000, 4), Round(12000, 6))
SHARES = {"qm9": 0.5, "spice": 0.4, "conformers": 0.1}
MOST_ATOMS = 32
SHAKING = 0.07  # Å: the most by which a coordinate of an equilibrium geometry moves, as a deviation
# N holds no Coulomb matrix, so without exact exchange the smaller auxiliary basis changes it little.
AUXILIARY_BASES = {"pbe/def2-svp": "def2-universal-jfit", "b3lyp/def2-svp": "def2-universal-jkfit"}
_ATOM_GRAIN, _ORBITALS_PER_ATOM = 4, 13


class TightReplay(hamiltonian.ReplayTerm):
    """Replay with each frame padded to about its own size. A long run repays the further compilations."""

    def fit(self, model: Correction, batch: list[Target]) -> Gradient:
        frames, gradients, errors = self.feed.frames, [], []
        for row, target in batch:
            n = int(frames.n_orbitals[row])
            needed = max(len(frames.data.frame(row)[0]), n / _ORBITALS_PER_ATOM)
            atoms = _ATOM_GRAIN * int(np.ceil(needed / _ATOM_GRAIN))
            padding = Padding(_ORBITALS_PER_ATOM * atoms, atoms - 1)
            learned, linearisation = linearise(model, centred_batch(frames.data, [row], atoms), padding)
            wanted = np.pad(target[:n, :n], (0, padding.orbitals - n))[None]
            gradient, error = label_gradient(learned, wanted, np.array([n]), self.weight / len(batch))
            gradients.append(pull_back(linearisation, gradient))
            errors.append(error)
        return _added(gradients), {"replay_error": float(np.mean(errors))}


@jax.jit
def _added(gradients: list) -> object:
    return jax.tree.map(lambda *parts: sum(parts), *gradients)


def drawn(count: int, seed: int) -> Dataset:
    """Frames in `SHARES`. SPICE's are hot already, and two in three of the others are shaken."""
    random, numbers, positions = np.random.default_rng(seed), [], []
    for source, share in SHARES.items():
        data = organic_molecules.frames(source, held_out=False)
        for row in random.choice(np.flatnonzero(data.n_atoms <= MOST_ATOMS), round(share * count)):
            z, r = data.frame(row)
            spread = 0 if source == "spice" else SHAKING * max(random.uniform(-0.5, 1), 0)
            numbers.append(z)
            positions.append(r + random.normal(0, spread, r.shape))
    return Dataset.from_frames(numbers, positions)


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("level", choices=list(AUXILIARY_BASES))
    arguments.add_argument("--rounds", type=int, default=len(ROUNDS), help="stop after so many")
    options = arguments.parse_args()
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_compilation_cache_dir", str(CACHE / "pretraining/compiled"))
    level = Level.parse(options.level, grid_level=1, auxbasis=AUXILIARY_BASES[options.level])
    net = None
    for number, (steps, batches) in enumerate(ROUNDS[: options.rounds], start=1):
        path = CACHE / "pretraining" / f"{level.method}-{number}.h5"
        if not path.exists():
            net, history = hamiltonian.train(
                unlabelled=drawn(steps * batches // 12, seed=number),
                level=level,
                start=net,
                method=TightReplay,
                steps=steps,
                batches=batches,
                seed=number,
                checkpoint=path.with_suffix(""),
                checkpoint_seconds=300,
                on_record=lambda _, record: print(record, flush=True),
            )
            net.save(path)
            hamiltonian.remove_checkpoint(path.with_suffix(""))
            print(f"{path.name}: {history}", flush=True)
        net = hamiltonian.load(path)


if __name__ == "__main__":
    main()
