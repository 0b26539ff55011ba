"""What `HybridQ` stands for where observations are vectors."""

from dataclasses import KW_ONLY

from hybrid_jax.core.components import static
from hybrid_jax.families.neural.ensemble_q import EnsembleQ


class NeuralHybridQ(EnsembleQ):
    """Fitted Q-iteration on the log and the online episodes alike (Song et al., 2023): one
    network, played greedily, with neither a bonus nor a penalty."""

    beta: float = 0.0
    _: KW_ONLY
    members: int = static(default=1)
    conservatism: float = 0.0
