"""Moving the atoms of a system, with derivatives in their positions."""
