"""Hybrid reinforcement learning: start from a log of past decisions, then keep learning online."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, so that importing the
# package, or asking the command for help, does not start JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

__version__ = "0.2.0"
