"""Comparing the oracles of one result."""
