"""Data sets, clocks and cached runs that several benchmarks share."""
