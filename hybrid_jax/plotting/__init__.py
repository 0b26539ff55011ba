"""`hj.plot`: the figure of any result."""
