"""Train and predict on whatever devices there are, and save the results: program.py FOLDER [PORT HOST]."""

import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import mfjax
from mfjax import hamiltonian
from mfjax import multifidelity as mf
from mfjax.hamiltonian.inputs.prepared import PreparedFrames
from mfjax.runtime import devices


def results(folder):
    """Two runs of four batches a step, one of them resumed, and both kinds of prediction."""
    water, options = mfjax.read(folder / "water.h5"), {"batches": 4, "checkpoint": folder / "run"}
    options |= {"checkpoint_seconds": 0, "sizes": hamiltonian.Sizes(depth=1, channels=4, width=8)}
    prepared, prepare = set(), PreparedFrames.system
    PreparedFrames.system = lambda self, row: prepared.add((len(self.data), row)) or prepare(self, row)
    replayed, first = hamiltonian.train(water[:7], water[7:], steps=4, **options)
    resumed, again = hamiltonian.train(water[:7], water[7:], steps=4, **options)
    assert again.records[0] == first.records[0]
    # At eight frames a step, the paper's loss shares the network's compilation with replay.
    tuned, second = hamiltonian.train(
        water[:7], water[7:], start=replayed, steps=2, method="paper", batches=8
    )
    prepared.clear()
    predicted = hamiltonian.predict(tuned, water[:5], residuals=True)
    model = mf.load(folder / "model.h5")
    with pytest.raises(mfjax.MfjaxError, match="only on the first"), devices.together():
        if devices.is_first_host():
            raise mfjax.MfjaxError("only on the first")
    return {
        "prepared": sorted(row for _, row in prepared),
        "weights": np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(tuned.model.weights)]),
        "resumed": [
            np.abs(a - b).max()
            for a, b in zip(*map(jax.tree.leaves, (replayed.model, resumed.model)), strict=True)
        ],
        "errors": [
            first.records[-1]["validation"],
            *(second.records[-1][k] for k in ("residual", "label_error")),
        ],
        "counts": [
            first.unlabelled,
            first.fock_builds["scales"],
            second.fock_builds["response"],
            tuned.provenance[1]["best_step"],
        ],
        "matrices": predicted.hamiltonians["predicted:hf/sto-3g"].values,
        "energies": predicted.labels["predicted:energy"].values,
        "kernel": model.predict(water, return_std=True),
    }


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    if sys.argv[2:]:
        address = f"127.0.0.1:{sys.argv[2]}"
        jax.distributed.initialize(address, 2, int(sys.argv[3]), coordinator_bind_address=address)
    folder = Path(sys.argv[1])
    np.savez(folder / f"{jax.process_index()}.npz", **results(folder))
