"""How well a log covers a linear bandit, and what an oracle would make of it."""
