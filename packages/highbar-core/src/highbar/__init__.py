"""Record what an AI agent's tools really did."""

from . import asgi
from ._call import Call
from ._client import Highbar
from ._turn import Turn
from ._version import VERSION as __version__

__all__ = ["Call", "Highbar", "Turn", "__version__", "asgi"]
