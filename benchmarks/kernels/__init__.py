"""The multifidelity kernels' accuracy, speed and memory."""
