"""How wrong a fit is: near its data, away from it, and with more of it."""
