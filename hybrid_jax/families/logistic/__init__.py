"""Bandits that pay clicks, whose log-odds are linear in the features."""
