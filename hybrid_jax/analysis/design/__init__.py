"""Which log to collect."""
