"""A policy's value, from a log."""
