"""Hyperparameters at the greatest likelihood."""
