"""The patches that send each HTTP library's and child process's requests to an `Interceptor`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

from ..intercept import Interceptor
from . import children, for_aiohttp, for_http_client, for_httpx, for_urllib3

_Hook = Callable[[Any, Interceptor], None]

_LIBRARIES: dict[str, _Hook] = {
    "httpx": for_httpx.hook,
    "httpx2": for_httpx.hook,
    "urllib3": for_urllib3.hook,
    "http.client": for_http_client.hook,
    "aiohttp": for_aiohttp.hook,
    "aiohttp.test_utils": for_aiohttp.hook_test_client,
}


def install(interceptor: Interceptor) -> None:
    """Hook the loaded libraries now, and others once they are imported. Importing is slow."""
    hooks = _LIBRARIES if interceptor.source.is_passive else _LIBRARIES | {"os": children.hook}
    waiting = {}
    for name, hook in hooks.items():
        if sys.modules.get(name) is None:
            waiting[name] = hook
        else:
            hook(sys.modules[name], interceptor)
    serve_children(interceptor)
    others = {each: rest for each, rest in _FINDER.waiting.items() if not each.is_stopped}
    _FINDER.waiting = others | {interceptor: waiting}
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def serve_children(interceptor: Interceptor) -> None:
    relay = sys.modules.get(f"{__name__.rpartition('.')[0]}.relay")  # loaded with the first child
    if relay is not None and not interceptor.source.is_passive:
        relay.serve(interceptor)


class _AfterImport:
    """An import finder that runs the waiting hooks right after a library is imported."""

    def __init__(self) -> None:
        self.waiting: dict[Interceptor, dict[str, _Hook]] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        hooks = {each: rest[name] for each, rest in self.waiting.items() if name in rest}
        if all(each.is_stopped for each in hooks):
            return None
        for finder in sys.meta_path:
            if isinstance(finder, _AfterImport) or not hasattr(finder, "find_spec"):
                continue
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = _Loader(spec.loader, hooks)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, real: Any, hooks: dict[Interceptor, _Hook]) -> None:
        self._real = real
        self._hooks = hooks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._real
        self._real.exec_module(module)
        for interceptor, hook in self._hooks.items():
            if not interceptor.is_stopped:
                hook(module, interceptor)


_FINDER = _AfterImport()
