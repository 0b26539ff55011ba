"""The third stage: from a fitted log to findings."""
