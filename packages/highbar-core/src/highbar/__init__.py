"""Record what an AI agent's tools really did."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from ._call import Call
from ._client import Highbar
from ._refused import Refused
from ._turn import Turn
from ._version import VERSION as __version__

__all__ = ["Call", "Highbar", "Refused", "Turn", "__version__", "asgi"]

if TYPE_CHECKING:
    from . import asgi
else:

    def __getattr__(name: str) -> ModuleType:
        """Load the HTTP modules on first use, since an agent with no server has no use for them."""
        if name in ("asgi", "http"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
