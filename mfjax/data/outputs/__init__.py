"""Frames and labels from other programs' outputs. It needs the extra `outputs`."""
