"""Figures: one file for each kind, and the style they share."""
