"""Where each library's requests, and each child process, are led to a test's `Interceptor`."""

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
_CHILDREN: dict[str, _Hook] = {
    "os": children.hook_os,
    "subprocess": children.hook_subprocess,
    "multiprocessing.process": children.hook_multiprocessing,
}


def install(interceptor: Interceptor) -> None:
    """Hook the libraries that are loaded, and the others when they are: importing them is slow."""
    hooks = _LIBRARIES if interceptor.source.is_passive else _LIBRARIES | _CHILDREN
    waiting = {}
    for name, hook in hooks.items():
        if sys.modules.get(name) is None:
            waiting[name] = hook
        else:
            hook(sys.modules[name], interceptor)
    relay = sys.modules.get(f"{__name__.rpartition('.')[0]}.relay")  # loaded with the first child
    if relay is not None and not interceptor.source.is_passive:
        relay.serve(interceptor)
    _FINDER.waiting, _FINDER.interceptor = waiting, interceptor
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


class _AfterImport:
    """Finds no module of its own, but runs a hook once a library's code has."""

    interceptor: Interceptor

    def __init__(self) -> None:
        self.waiting: dict[str, _Hook] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        hook, interceptor = self.waiting.get(name), self.interceptor
        if hook is None or interceptor.is_stopped:
            return None
        for finder in sys.meta_path:
            if isinstance(finder, _AfterImport) or not hasattr(finder, "find_spec"):
                continue
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = _Loader(spec.loader, hook, interceptor)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, real: Any, hook: _Hook, interceptor: Interceptor) -> None:
        self._real = real
        self._hook = hook
        self._interceptor = interceptor

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._real
        self._real.exec_module(module)
        if not self._interceptor.is_stopped:
            self._hook(module, self._interceptor)


_FINDER = _AfterImport()
