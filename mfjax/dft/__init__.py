"""Kohn-Sham density-functional theory in JAX."""
