"""From a dataset to the model that users hold."""
