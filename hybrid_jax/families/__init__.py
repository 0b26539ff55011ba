"""One folder for each kind of model: its spec, environments, statistics, oracles and coverage."""
