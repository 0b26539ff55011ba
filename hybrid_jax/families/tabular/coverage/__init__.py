"""How well a log covers a tabular MDP, and what an oracle would make of it."""
