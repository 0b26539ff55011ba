"""The names that `reproduce` takes, kept apart so that listing them does not import JAX."""

EXPERIMENTS = (
    *("linear", "tabular", "movielens", "mountain-car", "lower-bound"),
    *("linear-mdp", "neural"),  # beyond the paper
)

#: The paper's Figure 1, which needs no download.
DEFAULT_EXPERIMENTS = ("linear", "tabular")
