"""Tabular environments, one to a file."""
