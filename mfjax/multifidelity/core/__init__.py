"""The pure core, in JAX. It knows no dataset."""
