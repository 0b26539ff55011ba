"""From a fitted log to findings."""
