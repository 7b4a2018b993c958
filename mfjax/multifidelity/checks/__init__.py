"""Refusals of labels, forces and queries that would give a wrong model."""
