"""The look of all figures, and the figure of any run."""
