"""The second stage: a learner and a posterior for each kind of log."""
