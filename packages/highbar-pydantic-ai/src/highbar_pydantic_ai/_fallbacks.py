"""Recording the responses that a `FallbackModel` rejects, which no capability hook sees."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pydantic_ai import ModelResponse

from highbar.adapter import Interceptor

_attempts: ContextVar[Attempts | None] = ContextVar("highbar_attempts", default=None)


class Attempts:
    """The models tried for one request. A response counts as rejected once the next is asked."""

    def __init__(self, model: Any, record: Callable[[ModelResponse], None]) -> None:
        self.models = _members(model)
        self._record = record
        self.latest: tuple[Any, ModelResponse] | None = None

    @contextmanager
    def followed(self, patch: Callable[..., None]) -> Iterator[None]:
        for model in self.models:
            owner = next(each for each in type(model).__mro__ if "request" in vars(each))
            patch((owner, "request"), _request)
        token = _attempts.set(self)
        try:
            yield
        finally:
            _attempts.reset(token)

    def reject_latest(self) -> None:
        latest, self.latest = self.latest, None
        if latest is not None:
            self._record(latest[1])


def _members(model: Any) -> list[Any]:
    """Return the models of a `FallbackModel`, behind any wrapper. Another model has none."""
    while hasattr(model, "wrapped"):
        model = model.wrapped
    models = getattr(model, "models", None)
    if not isinstance(models, list):
        return []
    return [member for each in models for member in _members(each) or [each]]


async def _request(
    interceptor: Interceptor, original: Callable[..., Any], model: Any, /, *args: Any, **kwargs: Any
) -> Any:
    attempts = _attempts.get()
    if attempts is None or not any(model is each for each in attempts.models):
        return await original(model, *args, **kwargs)
    if attempts.latest is not None and attempts.latest[0] is not model:
        attempts.reject_latest()
    response = await original(model, *args, **kwargs)
    attempts.latest = model, response
    return response
