"""Vowpal Wabbit's contextual bandit formats: `cb`, `cb_adf` and dsjson."""
