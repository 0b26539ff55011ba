"""Ways to collect a log, one to a file."""
