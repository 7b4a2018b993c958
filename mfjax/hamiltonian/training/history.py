"""What a training run did and what it spent."""

from dataclasses import dataclass
from typing import Any

Entry = dict[str, float]


@dataclass(frozen=True, repr=False)
class History:
    """The account of one call of `train`.

    `labels` and `unlabelled` count the distinct frames that were used. `skipped` counts the updates that the
    guard dropped, and `unconverged` the frames that replay left out. `fock_builds` counts by purpose:
    "baseline", "scales", "checks" (of the labels), "training" and "validation"; each "response" is the
    derivative of one build. `records` has about a hundred entries, each with the "step", "seconds", "frames"
    and "fock_builds" so far. "label_error", "residual" and "replay_error" are mean absolute values on the
    training frames since the entry before, and "validation" is the residual on held-out frames, all in µEh.
    "loss" and "label_loss" are the means of a user's own, also in millionths.
    The network returned is the one after `best_step` steps. `shipped` names a pretrained network that a new
    one could have started from.
    """

    level: str
    steps: int
    best_step: int
    seconds: float
    labels: int
    unlabelled: int
    skipped: int
    unconverged: int
    fock_builds: dict[str, int]
    records: list[Entry]
    shipped: str | None = None

    def plot(self) -> Any:
        """A Matplotlib figure of the recorded errors against wall time."""
        from mfjax.hamiltonian.figures import history_figure

        return history_figure(self.records)

    def __repr__(self) -> str:
        builds = ", ".join(f"{count} {purpose}" for purpose, count in self.fock_builds.items())
        sentences = [
            f"Took {self.steps} steps at {self.level} in {self.seconds:.0f} s, "
            f"on {self.labels} labels and {self.unlabelled} unlabelled frames.",
            f"Fock builds: {builds or 'none'}.",
        ]
        if residuals := [record["validation"] for record in self.records if "validation" in record]:
            sentences.append(
                f"The validation residual went from {residuals[0]:.1f} to {min(residuals):.1f} µEh."
            )
        if self.skipped:
            sentences.append(f"{self.skipped} outsized or non-finite updates were skipped.")
        if self.unconverged:
            sentences.append(f"{self.unconverged} frames were left out, since their SCF did not converge.")
        if self.best_step == 0:
            sentences.append("The network has learned nothing in this run: give it more minutes or steps.")
        elif self.best_step < self.steps:
            sentences.append(f"The weights of step {self.best_step} were best and are kept.")
        if self.shipped:
            sentences.append(
                f"A network for such molecules ships with mfjax: go on from it with --start {self.shipped}, "
                f'or start=hamiltonian.pretrained("{self.shipped}").'
            )
        return " ".join(sentences)
