"""Keep the histories of enforced rules in Redis, for any number of hosts."""

from ._history import History

__all__ = ["History"]
