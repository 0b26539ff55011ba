"""Bandits whose mean reward is linear in known features."""
