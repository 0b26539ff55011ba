"""From raw MovieLens ratings to the contexts and arm parameters of a disjoint linear bandit."""
