"""The pure network: from a geometry to a correction of the Fock matrix."""
