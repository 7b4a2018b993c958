"""One frame at one level of theory, as a worker computes it."""
