"""Record what an AI agent's tools really did."""

from ._calls import Call
from ._client import Highbar
from ._records import VERSION as __version__
from ._turns import Turn

__all__ = ["Call", "Highbar", "Turn", "__version__", "asgi"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import asgi
else:

    def __getattr__(name):
        """Load `highbar.asgi` when it is first named, so that other stacks never pay for it."""
        if name != "asgi":
            raise AttributeError(f"module 'highbar' has no attribute {name!r}")
        import highbar.asgi

        return highbar.asgi
