"""Algorithm 1 for live decisions: the simulator's oracles, in NumPy and float64."""
