"""Bandits whose mean reward is any smooth function of the features."""
