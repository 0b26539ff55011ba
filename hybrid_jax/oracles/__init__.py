"""Oracles, one to a file."""
