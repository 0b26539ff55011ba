"""Linear bandits, one to a file."""
