"""Turns the one-trial loop into an experiment: checks, compilation, cores and results."""
