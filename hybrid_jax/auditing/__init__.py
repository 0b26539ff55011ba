"""What a real log is worth, in four steps: read, fit, measure and render."""
