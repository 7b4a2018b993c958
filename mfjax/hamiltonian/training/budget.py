"""How much of a run is done, by its steps or by the clock."""

import math
import time
from collections import deque

from mfjax.errors import MfjaxError
from mfjax.runtime.devices import agreed

_CLOSING_SECONDS = 0.3


class Budget:
    """A limit in minutes from now, in steps, or both. Without minutes nothing depends on the clock.

    `seconds` stands still between calls of `tick`, and is the same on all hosts. Only the loop changes a
    budget: feeds, terms and validation read it.
    """

    def __init__(self, minutes: float | None, steps: int | None) -> None:
        if minutes is not None and not 0 < minutes < math.inf:
            raise MfjaxError(f"The training time is {minutes} minutes. Give a positive number.")
        if steps is not None and steps < 0:
            raise MfjaxError(f"The number of steps is {steps}. Give 0 or more.")
        self._start = time.monotonic()
        self._limit = math.inf if minutes is None else -agreed(-60 * minutes)
        self._max_steps = math.inf if steps is None else steps
        self._recent: deque[float] = deque([0.0], maxlen=12)
        self._first_step = self._last_step = 0.0
        self.steps, self.seconds = 0, 0.0
        self.reserve = 0.0  # seconds that are needed after the last step

    @property
    def clock(self) -> float:
        """The seconds so far by this host's own clock."""
        return time.monotonic() - self._start

    def now(self) -> float:
        """The seconds so far, on which all hosts agree."""
        return agreed(self.clock)

    def tick(self) -> float:
        self.seconds = self.now()
        return self.seconds

    def share(self, seconds: float) -> float:
        """`seconds` as a fraction of the time allowed."""
        return seconds / self._limit

    @property
    def fraction(self) -> float:
        """From 0 at the end of the first step, which compiles, to 1 at the end of the last."""
        if self.steps == 0:
            return 0.0
        span = max(self._limit - self.reserve - _CLOSING_SECONDS - self._first_step, 1e-9)
        return min(max(self.steps / self._max_steps, (self.seconds - self._first_step) / span), 1.0)

    @property
    def fraction_of_call(self) -> float:
        return min(max(self.steps / max(self._max_steps, 1), self.share(self.seconds)), 1.0)

    def notes(self) -> list[float]:
        return [self.steps, self.seconds, self._first_step, self.reserve]

    def restore(self, notes: list[float]) -> None:
        """Count what an earlier call spent, up to its `notes`."""
        steps, seconds, self._first_step, self.reserve = notes
        self.steps = int(steps)
        self._start -= seconds
        self.tick()

    @property
    def training_seconds(self) -> float:
        """The time since the end of the first step."""
        return self.seconds - self._first_step

    def allows(self, seconds: float) -> bool:
        return self.seconds + seconds + self.reserve + _CLOSING_SECONDS < self._limit

    def set_aside(self, seconds: float) -> None:
        """Mark part of the open step as work that the next ones need not do."""
        self._last_step += seconds

    def allows_step(self) -> bool:
        """Whether a step as slow as the slowest recent one would still end in time."""
        self._last_step = self.tick()
        return self.steps < self._max_steps and self.allows(max(self._recent))

    def count_step(self, *, compiled_all: bool) -> None:
        """Close the step that `allows_step` opened. `compiled_all` marks the last one that compiles."""
        self.steps += 1
        self._recent.append(self.tick() - self._last_step)
        if compiled_all:
            self._recent.clear()
            self._recent.append(0.0)
        if self.steps == 1:
            self._first_step = self.seconds
