from .logs.read import read_log as read_log

__version__: str
