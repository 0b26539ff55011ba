"""The audit of a real log: its findings, its words and its page."""
