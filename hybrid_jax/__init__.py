"""Hybrid reinforcement learning: start from a log of past decisions, then keep learning online."""

import sys
from types import ModuleType

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, so that importing the
# package, or asking the command for help, does not start JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

__version__ = "0.2.0"


class _Package(ModuleType):
    """Python binds each imported folder to its parent, where `audit/` would hide `audit()`."""

    def __setattr__(self, name: str, value: object) -> None:
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
