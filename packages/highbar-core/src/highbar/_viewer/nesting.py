"""Putting handed-on work, and inner turns, under the turn that they come from."""

from __future__ import annotations

from collections.abc import Iterator

from .._reading.pairing import pair_requests
from .._tokens import SENT_BY_A_TEST
from .turn_view import TurnView

_MAX_HELD = 2_000


class Nesting:
    """Holds a view back until the whole tree that it is part of has been read, in any order.

    A view hangs from a *hook*: the id of a hand-off, or with `nests_inner_turns` of a turn.
    """

    def __init__(self, nests_inner_turns: bool) -> None:
        self._nests_inner_turns = nests_inner_turns
        #: The views that are held back, oldest first, each with the path that it is from.
        self._held: dict[int, tuple[str, TurnView]] = {}
        self._owner_of: dict[str | None, TurnView] = {}
        self._hanging_from: dict[str | None, list[TurnView]] = {}

    def _hook_above(self, view: TurnView) -> str | None:
        if view.handoff_id is not None and not view.handoff_id.startswith(SENT_BY_A_TEST):
            return view.handoff_id
        if self._nests_inner_turns:
            return view.parent_turn_id
        return None

    def _hooks_of(self, view: TurnView) -> list[str]:
        hooks = [str(handoff.get("id")) for handoff in view.handoffs]
        if view.turn_id is not None and view.turn_id in self._hanging_from:
            hooks.insert(0, view.turn_id)
        return hooks

    def add(self, path: str, view: TurnView) -> Iterator[tuple[str, TurnView]]:
        above, hooks = self._hook_above(view), self._hooks_of(view)
        if above is None and not hooks:
            yield path, view
            return
        self._held[id(view)] = path, view
        self._owner_of.update(dict.fromkeys(hooks, view))
        if above is not None:
            self._hanging_from.setdefault(above, []).append(view)
        if all(hook in self._hanging_from for hook in hooks):
            root = self._root_of(view)
            if self._hook_above(root) is None and self._is_whole(root):
                yield from self._release(root)
        if len(self._held) > _MAX_HELD:
            yield from self._release_oldest()

    def flush(self) -> Iterator[tuple[str, TurnView]]:
        while self._held:
            yield from self._release_oldest()

    def _release_oldest(self) -> Iterator[tuple[str, TurnView]]:
        _, oldest = next(iter(self._held.values()))
        return self._release(self._root_of(oldest))

    def _root_of(self, view: TurnView) -> TurnView:
        seen = set()
        while self._hook_above(view) in self._owner_of and id(view) not in seen:
            seen.add(id(view))
            view = self._owner_of[self._hook_above(view)]
        return view

    def _is_whole(self, root: TurnView) -> bool:
        waiting, seen = [root], set()
        while waiting:
            for hook in reversed(self._hooks_of(waiting.pop())):  # the last is likeliest to be bare
                if hook not in self._hanging_from:
                    return False
                if hook not in seen:
                    seen.add(hook)
                    waiting += self._hanging_from[hook]
        return True

    def _release(self, root: TurnView) -> Iterator[tuple[str, TurnView]]:
        siblings = self._hanging_from.pop(self._hook_above(root), [])
        siblings = [each for each in siblings if each is not root]
        if siblings:
            self._hanging_from[self._hook_above(root)] = siblings
        path, _ = self._held[id(root)]
        waiting = [root]
        while waiting:
            view = waiting.pop()
            del self._held[id(view)]
            waiting += reversed(self._take_children(view))
            yield path, view

    def _take_children(self, view: TurnView) -> list[TurnView]:
        handoffs = {str(handoff.get("id")): handoff for handoff in view.handoffs}
        children = []
        self._owner_of.pop(view.turn_id, None)
        for hook in self._hooks_of(view):
            self._owner_of.pop(hook, None)
            if hook not in self._hanging_from:
                view.not_resumed.append(hook)
            for child in self._hanging_from.pop(hook, []):
                child.sender, child.depth = handoffs.get(hook), view.depth + 1
                children.append(child)
        if view.not_run and self._nests_inner_turns:  # what it asked for may have run in those
            calls = [call for child in children for call in child.calls]
            pair_requests(view.not_run, calls, lambda call, request: True)
            view.not_run = [request for request in view.not_run if request.call is None]
        return children
