"""The networks that ship with mfjax."""
