"""Environments, one to a file."""
