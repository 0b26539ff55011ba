"""Episodes with vector observations and numbered actions, and oracles with neural networks."""
