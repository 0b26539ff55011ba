"""Tabular worlds, one to a file."""
