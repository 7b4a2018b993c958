"""HC = SCε, with derivatives that survive degeneracy."""
