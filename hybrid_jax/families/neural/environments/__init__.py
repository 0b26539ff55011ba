"""Environments with `reset` and `step`."""
