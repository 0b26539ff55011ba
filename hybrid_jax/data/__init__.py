"""Logs of past decisions: their types, and how they are read."""
