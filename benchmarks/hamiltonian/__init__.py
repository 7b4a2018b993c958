"""The self-consistency paper's experiments."""
