"""The paper's experiments and claims, the audit of a log, and plots."""
