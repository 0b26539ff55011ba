"""Checks that a user's components keep to the protocols."""
