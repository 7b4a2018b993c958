"""Tuned fits with error bars, on host arrays. They know no dataset."""
