"""Frames, labels and levels, checked and prepared for the network."""
