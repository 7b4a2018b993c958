"""The time limit, on a clock that the tests move."""

from types import SimpleNamespace

import pytest

from mfjax import MfjaxError, dft, hamiltonian
from mfjax.hamiltonian.training import budget


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def train_on_clock(clock, seconds, *datasets, **options):
    """Preparation and each step take the `seconds` given for them."""
    fractions = []

    def progress(fraction, status):
        fractions.append(fraction)
        clock.now += seconds.get(status.split()[0], 0)

    return hamiltonian.train(*datasets, progress=progress, **options)[1], fractions


@pytest.mark.slow
def test_minutes_bound_the_whole_call_and_are_used(clock, water, tiny):
    history, fractions = train_on_clock(
        clock, {"preparing": 20, "compiling": 10, "step": 0.2}, water, minutes=1, sizes=tiny
    )
    assert 59 < history.seconds <= 60
    assert history.steps > 140
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


@pytest.mark.slow
@pytest.mark.parametrize(("cost", "count"), [(10, 6), (70, 1)])
def test_dear_solutions_neither_overrun_nor_starve_the_network(
    clock, water, level, tiny, monkeypatch, cost, count
):
    solve, solved = dft.scf, []

    def slow(*arguments, **options):
        if "gradient_tolerance" in options:
            clock.now += cost
            solved.append(clock.now)
        return solve(*arguments, **options)

    monkeypatch.setattr(dft, "scf", slow)
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)  # one clock cannot serve two threads
    history, _ = train_on_clock(clock, {"step": 0.25}, None, water, level=level, minutes=2, sizes=tiny)
    assert 119 < history.seconds <= 120
    assert len(solved) == count


def test_the_first_limit_ends_the_run(clock, water):
    assert train_on_clock(clock, {"step": 0.2}, water, minutes=1, steps=7)[0].steps == 7


def test_a_run_without_time_for_a_step_says_so(clock, water):
    history, _ = train_on_clock(clock, {"preparing": 61}, water, minutes=1)
    assert (history.steps, history.labels) == (0, 1)
    assert "learned nothing" in repr(history)


def test_slow_steps_end_in_time_and_compilation_is_not_taken_for_one(clock):
    limit, fractions = budget.Budget(minutes=1, steps=None), []
    limit.reserve = 3.0
    while limit.allows_step():
        fractions.append(limit.fraction)
        clock.now += 5 if limit.steps else 35
        limit.count_step(compiled_all=limit.steps == 0)
    assert limit.seconds == 55
    assert fractions[:2] == [0, 0]
    assert 0.6 < fractions[-1] < 1


@pytest.mark.parametrize("limits", [(0, None), (float("nan"), None), (float("inf"), None), (None, -1)])
def test_senseless_limits_are_refused(limits):
    with pytest.raises(MfjaxError, match="Give"):
        budget.Budget(*limits)
