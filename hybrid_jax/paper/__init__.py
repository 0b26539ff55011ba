"""The paper's experiments, and the verdicts on its claims."""
