"""The last stage: findings as sentences, figures and a page."""
