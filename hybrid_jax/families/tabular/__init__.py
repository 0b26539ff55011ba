"""MDPs with few enough states and actions to count."""
