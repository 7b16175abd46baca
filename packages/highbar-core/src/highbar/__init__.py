"""Record what an AI agent's tools really did."""

from . import asgi
from ._calls import Call
from ._client import Highbar
from ._records import VERSION as __version__
from ._turns import Turn

__all__ = ["Call", "Highbar", "Turn", "__version__", "asgi"]
