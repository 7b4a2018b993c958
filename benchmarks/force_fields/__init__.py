"""Kernel models of energies and forces."""
