"""Putting handed-on work under the turn that sent it. Either may be read first."""

from __future__ import annotations

from collections.abc import Iterator

from .._tokens import SENT_BY_A_TEST
from .turn_view import TurnView

_MAX_HELD = 2_000


class Nesting:
    """Holds a view back until the whole tree of work that it is part of has been read."""

    def __init__(self) -> None:
        #: The views that are held back, oldest first, each with the path that it is from.
        self._held: dict[int, tuple[str, TurnView]] = {}
        self._sender_of: dict[str | None, TurnView] = {}
        self._runs_of: dict[str | None, list[TurnView]] = {}

    def add(self, path: str, view: TurnView) -> Iterator[tuple[str, TurnView]]:
        if not (view.handoffs or _was_sent(view)):
            yield path, view
            return
        self._held[id(view)] = path, view
        for handoff in view.handoffs:
            self._sender_of[str(handoff.get("id"))] = view
        if _was_sent(view):
            self._runs_of.setdefault(view.handoff_id, []).append(view)
        if all(str(each.get("id")) in self._runs_of for each in view.handoffs):
            root = self._root_of(view)
            if not _was_sent(root) and self._is_whole(root):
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
        while view.handoff_id in self._sender_of and view.handoff_id not in seen:
            seen.add(view.handoff_id)
            view = self._sender_of[view.handoff_id]
        return view

    def _is_whole(self, root: TurnView) -> bool:
        waiting, seen = [root], set()
        while waiting:
            # Last first, since that is the likeliest to be missing.
            for handoff in reversed(waiting.pop().handoffs):
                handoff_id = str(handoff.get("id"))
                if handoff_id not in self._runs_of:
                    return False
                if handoff_id not in seen:
                    seen.add(handoff_id)
                    waiting += self._runs_of[handoff_id]
        return True

    def _release(self, root: TurnView) -> Iterator[tuple[str, TurnView]]:
        siblings = self._runs_of.get(root.handoff_id, [])
        siblings[:] = [each for each in siblings if each is not root]
        if not siblings:
            self._runs_of.pop(root.handoff_id, None)
        path, _ = self._held[id(root)]
        waiting = [root]
        while waiting:
            view = waiting.pop()
            del self._held[id(view)]
            for handoff in reversed(view.handoffs):
                handoff_id = str(handoff.get("id"))
                self._sender_of.pop(handoff_id, None)
                runs = self._runs_of.pop(handoff_id, [])
                if not runs:
                    view.not_resumed.append(handoff_id)
                for run in reversed(runs):
                    run.sender, run.depth = handoff, view.depth + 1
                    waiting.append(run)
            yield path, view


def _was_sent(view: TurnView) -> bool:
    return view.handoff_id is not None and not view.handoff_id.startswith(SENT_BY_A_TEST)
