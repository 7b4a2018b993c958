"""Kills, limits, labelling and the checks on it."""
