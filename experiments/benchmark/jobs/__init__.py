"""What runs in the measured processes. A peer's environment has NumPy and that peer alone."""
