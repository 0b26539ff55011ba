"""What a log is worth: its coverage, the value of policies, and which log to collect."""
