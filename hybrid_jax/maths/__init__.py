"""Numerical building blocks that know nothing of environments or oracles."""
