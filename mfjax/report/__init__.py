"""Tools for tables, figures and HTML pages. They know no mfjax type."""
