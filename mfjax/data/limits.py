"""The largest input that mfjax reads. docs/checks.md gives the reasons."""

from mfjax.errors import MfjaxError
from mfjax.runtime.memory import require_memory

MOST_FRAMES, MOST_ATOMS = 4_000_000, 1_000


def check_size(n_frames: int, n_atoms: int) -> None:
    """Refuse `n_frames` frames that would be padded to `n_atoms`, past the limits or the free memory."""
    if n_atoms > MOST_ATOMS:
        raise MfjaxError(f"A frame has {n_atoms:,} atoms, and the limit is {MOST_ATOMS:,}. Remove it.")
    if n_frames > MOST_FRAMES:
        raise MfjaxError(f"There are over {MOST_FRAMES:,} frames, which is the limit. Split them up.")
    if n_frames * n_atoms > 2**20:
        what = f"A dataset of {n_frames:,} frames, padded to {n_atoms} atoms,"
        require_memory(64 * n_frames * n_atoms, what, "Split it up, with frames of like size together.")
