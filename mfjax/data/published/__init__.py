"""Public data sets that bring their own levels and layouts."""
