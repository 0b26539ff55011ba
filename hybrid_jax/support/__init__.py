"""What every layer needs, and none of it JAX: checks of arguments, warnings, atomic writes."""
