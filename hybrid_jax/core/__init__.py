"""The protocols, and Algorithm 1 for whatever keeps to them."""
