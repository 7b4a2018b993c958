"""The Kohn-Sham core beside PySCF and other differentiable programs."""
