"""Exchange and correlation, point by point."""
