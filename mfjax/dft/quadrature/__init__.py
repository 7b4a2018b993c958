"""The integration grid, and the orbitals on it."""
