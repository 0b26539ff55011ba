"""Bandits whose rewards are clicks, with log-odds that are linear in the features."""
