"""The default model for a log: the one choice that learners, `evaluate` and `audit` share."""
