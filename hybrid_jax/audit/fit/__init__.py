"""A learner and a posterior over worlds, for each kind of log."""
