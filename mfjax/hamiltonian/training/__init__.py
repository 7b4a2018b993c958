"""From datasets to a trained network."""
