"""The `hybrid-jax` command. Its modules import JAX only inside commands, so help comes at once."""
