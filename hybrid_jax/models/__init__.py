"""What a dataset says about the world: the statistics and bounds behind the oracles."""
