"""Oracles that suit every family: baselines, late feedback and posterior sampling."""
