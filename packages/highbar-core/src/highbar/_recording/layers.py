"""Merging what several layers saw of one call into one record.

A dispatcher, a framework's adapter, an MCP client and `@hb.tool` may each wrap one function. Each
is a *layer*. The outermost writes the records, from what all of them saw:

| Of                  | What counts                                                              |
|---------------------|--------------------------------------------------------------------------|
| The name and the id | The outermost layer's. Other names become aliases                        |
| An argument         | The innermost function's, and else the innermost layer's that has it     |
| A failure           | Any layer's, and a function's before the others'                         |
| The result          | What an adapter unwrapped, else the innermost function's, else any other |
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from typing import Any

from .._encoding.encoder import Encoder
from . import fields, lines
from .error_tests import ErrorTest
from .lines import NOTHING, JsonFragment


class UsersFunction:
    """The `View.source` of `@hb.tool` and `hb.record`. A class keeps its identity when pickled."""


class View:
    """How one layer sees a tool."""

    __slots__ = ("error_test", "hidden", "is_exact", "name", "names", "sees_result", "source")

    def __init__(
        self,
        name: str,
        source: object = None,
        is_exact: bool = False,
        hidden: Collection[str] = (),
        names: dict[str, frozenset[str]] | None = None,
        error_test: ErrorTest | None = None,
    ) -> None:
        self.error_test = error_test
        self.name = name
        #: What made the layer, such as an adapter. Nested layers of one source are usually two
        #: calls.
        self.source = source
        #: Whether it sees the function's real arguments and result, and not only what was sent.
        self.is_exact = is_exact
        #: Whether it sees the function's real result. That can be so without `is_exact`.
        self.sees_result = is_exact
        #: The parameters that it never records.
        self.hidden = hidden
        #: What an inner layer may call the tool, each with the parameters that the host fills in.
        self.names = names or {name: frozenset()}

    def also_named(self, name: str, host_filled: frozenset[str]) -> View:
        names = self.names | {name: host_filled}
        view = View(self.name, self.source, self.is_exact, self.hidden, names, self.error_test)
        view.sees_result = self.sees_result
        return view


class Ending:
    """How a call ended, as one layer saw it."""

    is_cancellation = False
    #: Whether the result was taken out of a framework's wrapper.
    is_unwrapped = False
    #: Whether an inner layer was still running, so that this is not the tool's own outcome.
    is_early = False
    ended_at: str | None = None
    #: The unencoded result as a list of one, or else empty. Kept until `is_error` has been asked.
    kept: Sequence[object] = ()

    def __init__(
        self,
        result: JsonFragment = NOTHING,
        error: JsonFragment = NOTHING,
        interrupted: bool = False,
    ) -> None:
        self.result = result
        self.error = error
        self.interrupted = interrupted


def have_the_same_arguments(one: JsonFragment, other: JsonFragment) -> bool:
    """Whether all shared arguments are equal. If not, merging would hide a value from rules."""
    ours, theirs = lines.parse(one)["args"], lines.parse(other).get("args", {})
    return all(theirs.get(key, value) == value for key, value in ours.items())


def merge_heads(layers: Sequence[tuple[View, JsonFragment]], encoder: Encoder) -> JsonFragment:
    """Return the name and arguments of a call whose layers these are, the outermost first."""
    root, head = layers[0]
    merged = lines.parse(head)
    names = _names_in(merged)
    args = _Arguments(merged.pop("args"), head.degraded, root.is_exact)
    host_filled: set[str] = set()
    for (outer, _), (view, inner_head) in pairwise(layers):
        inner = lines.parse(inner_head)
        names += _names_in(inner)
        host_filled |= outer.names.get(view.name, frozenset())
        if "args" in inner:
            args.add(inner.pop("args"), inner_head.degraded, view, host_filled, root.name)
            if view.is_exact:
                merged.pop("raw_args", None)
        merged |= {name: value for name, value in inner.items() if name not in merged}
    for name in ("alias", "aliases", "bypassed"):  # a call with several layers is no bypass
        merged.pop(name, None)
    encoded = fields.arguments(encoder, root.name, args.values)
    pointers = [each for each in head.degraded if not each.startswith("/args")]
    pointers += [*encoded.degraded, *args.pointers]
    aliases = lines.aliases(list(dict.fromkeys(names))[1:])
    text = lines.join(lines.from_parsed(merged), aliases, encoded).text
    return JsonFragment(text, tuple(dict.fromkeys(pointers)))


def _names_in(head: dict[str, Any]) -> list[str]:
    return [head["fn"], *([head["alias"]] if "alias" in head else ()), *head.get("aliases", ())]


class _Arguments:
    """The arguments merged so far. A test may ask for one by any layer's name for it."""

    def __init__(self, values: dict[str, Any], pointers: Iterable[str], is_exact: bool) -> None:
        self.values = values
        self.pointers = [each for each in pointers if each.startswith("/args")]
        self._is_exact = is_exact

    def add(
        self,
        inner: dict[str, Any],
        pointers: Sequence[str],
        view: View,
        host_filled: set[str],
        outer_name: str,
    ) -> None:
        left_out = fields.argument_pointers(host_filled.intersection(inner))
        inner = {name: value for name, value in inner.items() if name not in host_filled}
        if self._is_exact and not view.is_exact:
            inner = {name: value for name, value in inner.items() if name not in self.values}
            self.values |= inner
            self.pointers += [*_inside(pointers, inner), *left_out]
            return
        kept = {}
        if "/args" not in pointers:  # otherwise the inner layer may hold them unnamed
            kept = {
                name: value
                for name, value in self.values.items()
                if name not in inner and name not in view.hidden
            }
        still_true = _inside(self.pointers, kept)
        # The declaration under the outer name does not say that these arguments are hidden.
        if view.name != outer_name:
            still_true += _inside(self.pointers, view.hidden)
            still_true += fields.argument_pointers(self.values.keys() & view.hidden)
        self.values = inner | kept
        self.pointers = [*(p for p in pointers if p.startswith("/args")), *still_true, *left_out]
        self._is_exact = view.is_exact


def _inside(pointers: Iterable[str], arguments: Iterable[str]) -> list[str]:
    prefixes = tuple(f"{pointer}/" for pointer in fields.argument_pointers(arguments))
    return [each for each in pointers if f"{each}/".startswith(prefixes)]


def choose_endings(layers: Sequence[tuple[View, Ending]]) -> tuple[Ending, Ending | None]:
    """Return the ending that has a call's result, and the one that has its error, if any does."""
    if len(layers) == 1:
        only = layers[0][1]
        return only, None if only.error is NOTHING else only
    inner_first = [(view, ending) for view, ending in reversed(layers) if not ending.is_early]
    inner_first = inner_first or list(reversed(layers))
    inner_first.sort(key=lambda each: (not each[0].sees_result, not each[1].is_unwrapped))
    endings = [ending for _, ending in inner_first]
    if endings[0].interrupted and inner_first[0][0].is_exact:
        return endings[0], None
    failures = [ending for ending in endings if ending.error is not NOTHING]
    if not failures:
        telling = [ending for ending in endings if ending.interrupted]
        telling += [ending for ending in endings if ending.result is not NOTHING]
        return (telling or endings)[0], None
    # An outer layer knows why it cancelled the function, as for a timeout.
    failure = min(failures, key=lambda ending: ending.is_cancellation)
    if inner_first[0][0].is_exact and endings[0].result is not NOTHING:
        return endings[0], failure
    return failure, failure
