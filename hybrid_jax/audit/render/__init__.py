"""From findings to sentences, plots and a page."""
