"""Ways to get more from each Fock build, each given the same time on ethanol with no labels.

python -m benchmarks.hamiltonian.variants [--rows ...] [--minutes M]

The scores are on the validation frames, since they decide the default. Compilation comes before the clock.
"""

import jax
import jax.numpy as jnp
import numpy as np
from pyscf import lib

from benchmarks.common import hamiltonian_data
from benchmarks.common.hamiltonian_runs import Experiment, parser
from benchmarks.common.measure import print_table
from mfjax import dft, hamiltonian
from mfjax.dft.eigenproblem.spectrum import Spectrum, safe_start
from mfjax.hamiltonian import ReplayTerm, Setup
from mfjax.hamiltonian.equivariant.correction import Correction
from mfjax.hamiltonian.inputs.prepared import Frame
from mfjax.hamiltonian.losses import distance
from mfjax.hamiltonian.training.feeds import Draw
from mfjax.hamiltonian.training.terms import Gradient, SelfConsistencyTerm, Target

MINUTES = 1
PAPERS_FRAMES = 40  # many passes over a few frames suit that loss best
_COLUMNS = ("hamiltonian", "orbital_energies", "homo", "lumo", "gap")


def _spectrum(h: np.ndarray, system: dft.System) -> Spectrum:
    return Spectrum.solve(h, np.asarray(system.overlap), int(system.n_occupied))


class Mixed(ReplayTerm):
    """Each new frame also gives a gradient of the paper's loss."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.paper, self.extra = SelfConsistencyTerm(setup._replace(weight=0.2)), None

    def solve(self, model: Correction, frame: Frame, system: dft.System) -> Target | None:
        draw = Draw([frame.row], lambda work: [work((frame, system))])
        self.extra = self.paper.gradient_on(model, draw)[0]
        return super().solve(model, frame, system)

    def fit(self, model: Correction, batch: list[Target]) -> Gradient:
        (gradient, errors), extra, self.extra = super().fit(model, batch), self.extra, None
        return gradient if extra is None else _add(gradient, extra), errors


class Largest(ReplayTerm):
    """Of every two frames, the one with the larger residual is solved."""

    def solve(self, model: Correction, frame: Frame, system: dft.System) -> Target | None:
        def residual(pair: tuple[Frame, dft.System]) -> float:
            return self.feed.frames.residual(*pair, self.feed.frames.predict(model, pair[0]), "training")

        (other,) = next(self.draws).apply(lambda pair: pair)
        return super().solve(model, *max([(frame, system), other], key=residual))


class Preconditioned(ReplayTerm):
    """Newton's method in place of DIIS, with the Coulomb part of the response, which needs no grid."""

    def solve(self, model: Correction, frame: Frame, system: dft.System) -> Target | None:
        h = safe_start(
            self.feed.frames.predict(model, frame),
            frame.baseline,
            np.asarray(system.overlap),
            int(system.n_occupied),
        )
        energies, orbitals, n = _spectrum(h, system)
        fitted = lib.unpack_tril(
            np.asarray(system.repulsion.whitening) @ np.asarray(system.repulsion.three_centre)
        )
        mixed = (orbitals[:, :n].T @ fitted @ orbitals[:, n:]).reshape(len(fitted), -1)
        response = 4 * mixed / np.subtract.outer(energies[n:], energies[:n]).T.ravel()
        screening = np.linalg.inv(np.eye(len(fitted)) + response @ mixed.T)
        for _ in range(12):
            residual = h - np.asarray(dft.fock_from_orbitals(system, _spectrum(h, system).occupied))
            self.feed.frames.count("training")
            charges = screening @ (response @ (orbitals[:, :n].T @ residual @ orbitals[:, n:]).ravel())
            h = h - residual + np.tensordot(charges, fitted, axes=1)
            if np.abs(residual).mean() < 1e-5:
                return frame.row, (h - frame.baseline).astype(np.float32)
        return None


class Frontier(ReplayTerm):
    """The loss also holds the errors in the energies of the occupied orbitals and the next two."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.orbitals = {}

    def solve(self, model: Correction, frame: Frame, system: dft.System) -> Target | None:
        if (target := super().solve(model, frame, system)) is not None:
            spectrum = _spectrum(frame.baseline + target[1], system)
            self.orbitals[frame.row] = spectrum.orbitals[:, : spectrum.n_occupied + 2].astype(np.float32)
        return target

    def fit(self, model: Correction, batch: list[Target]) -> Gradient:
        rows, targets = zip(*batch, strict=True)
        learned, to_weights = self.linearise(model, rows)
        orbitals = np.array([self.orbitals[row] for row in rows])
        return to_weights(_frontier_gradient(learned, np.array(targets), orbitals)), {}


@jax.jit
def _add(a: object, b: object) -> object:
    return jax.tree.map(jnp.add, a, b)


@jax.jit
@jax.grad
def _frontier_gradient(learned: jax.Array, targets: jax.Array, orbitals: jax.Array) -> jax.Array:
    errors = learned - targets
    entries = jax.vmap(distance, (0, None))(errors, jnp.array(errors.shape[-1]))[0].mean()
    return 1e3 * (entries + 0.03 * jnp.abs((errors @ orbitals * orbitals).sum(axis=1)).mean())


ROWS = {
    "replay": "replay",
    "mixed": Mixed,
    "largest-residuals": Largest,
    "preconditioned": Preconditioned,
    "frontier": Frontier,
    "paper": "paper",
}


def main() -> None:
    options = parser(__doc__, list(ROWS)).parse_args()
    task, experiment, rows = (
        hamiltonian_data.small_molecule("ethanol"),
        Experiment("variants", options.minutes),
        [],
    )
    for row in options.rows:

        def run(row: str = row) -> dict[str, float]:
            settings = {
                "unlabelled": task.unlabelled[: PAPERS_FRAMES if row == "paper" else None],
                "level": hamiltonian_data.LEVEL,
                "method": ROWS[row],
            }
            hamiltonian.train(**settings, steps=2)
            net, history = hamiltonian.train(**settings, minutes=options.minutes or MINUTES)
            spent = {
                "steps": history.steps,
                "frames": history.unlabelled,
                "builds": sum(history.fock_builds.values()),
            }
            return spent | hamiltonian.evaluate(net, task.validation(), scf_frames=0)["metrics"]

        result = experiment.kept(row, run)
        rows.append([row, *(result[key] for key in ("steps", "frames", "builds", *_COLUMNS))])
    titles = ("{} ({})".format(*hamiltonian.METRICS[key]) for key in _COLUMNS)
    print_table(["", "steps", "frames", "Fock builds", *titles], rows)


if __name__ == "__main__":
    main()
