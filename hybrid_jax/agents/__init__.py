"""The two agents, by which an oracle serves real data: one in NumPy, and one compiled."""
