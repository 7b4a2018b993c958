"""Where PySCF's objects are read and made."""
