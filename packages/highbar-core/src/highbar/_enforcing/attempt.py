"""One call that enforced rules are judging, and the records that it leaves."""

from __future__ import annotations

import json
import logging
from collections.abc import Container, Mapping
from typing import Any

from .._encoding.text import pointer_step
from .._reading.lines import Record
from .._reading.models import SupposedCall, ToolCall, update_call
from .._reading.render import arguments
from .._reading.senders import Inherited
from .._reading.text import short_text
from .._recording import fields, lines
from .._recording.call_state import CallState
from .._recording.lines import JsonFragment
from .._recording.turn_state import count_and_tag
from .._refused import Refused
from .._rules.compare import copy_of
from .._rules.partial import is_inside
from .._rules.real_types import with_real_types
from .._tools.arguments import Arguments
from .conversations import Conversation
from .judging import Finding
from .requests import Request, ResponsePlaces
from .turns import WHOLE_VALUES

_MARKS = ("flagged", "approved")


class Attempt:
    """What the rules know of one call, until it ends. All of the call's layers share it."""

    def __init__(self, root: CallState) -> None:
        self.root = root
        self.record: Record = {}
        #: `call` has the arguments as the function would get them, `shown` as the trace has them.
        self.call: ToolCall = SupposedCall("", {})
        self.shown: ToolCall = self.call
        self.request: Request | None = None
        self.responses: ResponsePlaces = {}
        #: `parent_id` is the nearest enclosing call that is in a history. `conversation` is the
        #: history that holds this call, and `judged_in` the history that it was judged against.
        self.parent_id: str | None = None
        self.conversation: Conversation | None = None
        self.judged_in: Conversation | None = None
        #: Whether it ran before its turn had the `by` key; whether a resumed run is repeating it.
        self.waits_for_a_key = self.is_a_replay = False
        self._inherited: Inherited | None = None
        self.approved: list[str] = []
        self.flagged: list[str] = []
        self.is_admitted = self.is_given_up = False

    def read(self, given: Arguments) -> None:
        """Read the call's name and arguments anew, from all of its layers so far."""
        root, head = self.root, self.root.merged_head()
        self.record = json.loads(root.start_line(head, lines.timestamp()))
        self.shown = self.call = self._supposed(self.record)
        if self.shown.degraded or given.unrecorded:
            self.call = self._supposed(self.record | self._whole_arguments(given))
        names = [name for layer in root.layers() for name in layer.view.names]
        self.call.aliases = tuple(dict.fromkeys([*self.call.aliases, *names]))

    def is_still(self, call: ToolCall, record: Record) -> bool:
        """Whether the names and arguments are unchanged since `call` and `record` were read."""
        has_same_names = set(call.aliases) == set(self.call.aliases)
        return has_same_names and (call.args, record["args"]) == (self.call.args, self.shown.args)

    def _supposed(self, record: Record) -> ToolCall:
        call = SupposedCall(record["fn"], {})
        update_call(call, record)
        call.unfinished, call.parent_id = False, self.parent_id
        return call

    def _whole_arguments(self, given: Arguments) -> Record:
        named = given.named | given.unrecorded if given.unrecorded else given.named
        whole = fields.arguments(WHOLE_VALUES, "", named, given.raw)
        unknown = [
            each for each in given.pointers if not is_inside(each, _pointers(given.unrecorded))
        ]
        record = json.loads(lines.record("tool_start", whole, lines.degraded(unknown)))
        own = _pointers(record["args"])
        others = [each for each in self.shown.degraded if not is_inside(each, own)]
        return {
            "args": self.shown.args | record["args"],
            "degraded": [*others, *record.get("degraded", ())],
            "partial": [*self.shown.partial, *record.get("partial", ())],
            "types": self.shown.types | record.get("types", {}),
        }

    def inherit(self, senders: Inherited | None) -> None:
        """Give handed-off work its sender's context, as a trace's reader does."""
        self._inherited = senders
        if senders is not None:
            self.call.context, self.call.degraded = senders.fill(
                self.call.context, self.call.degraded
            )

    def as_entry(self, record: Record) -> Record:
        """Add what a history keeps of a call, and a trace does not."""
        aliases = [name for name in self.call.aliases if name != record["fn"]]
        entry: Record = record | {"responses": self.responses, "parent_id": self.parent_id}
        if self._inherited is not None:
            own = entry.get("context", {}), tuple(entry.get("degraded", ()))
            entry["context"], degraded = self._inherited.fill(*own)
            entry["degraded"] = list(degraded)
        return entry | ({"alias": aliases[0], "aliases": aliases[1:]} if aliases else {})

    def refusal(self, finding: Finding) -> Refused:
        call, turn = self.call, self.root.turn
        context = call.context
        for each in turn.and_outer_turns() if turn else ():
            encoded = WHOLE_VALUES.encode_object(each.context, "")
            context = (json.loads(encoded.text) if encoded else {}) | context
        return Refused(
            finding.reason,
            call.fn,
            with_real_types(copy_of(call.args), "/args", call.types),
            call.call_id,
            context,
            finding.rule.name,
            finding.is_verified,
        )

    def write_refusal(self, refusal: Refused | None) -> None:
        """End a call that did not run. With no `refusal` it is only paused, as for approval."""
        root = self.root
        head = root.merged_head()
        has_begun = root.withdraw()
        if refusal is not None:
            self._log("refused", [refusal.rule], f": {refusal.reason}")
        if refusal is not None or has_begun:
            more: Record = {"paused": True}
            if refusal is not None:
                more = {"rule": refusal.rule, "reason": refusal.reason}
                more |= {} if refusal.verified else {"unverified": True}
            tags = count_and_tag(_with(root.tags, {}, _MARKS), root.turn, root.sink)
            root.sink.append(
                lines.record("refused", _with(head, more, ["stubbed"]), root.ids, tags)
            )
        root.end_served_turn()

    def mark(self) -> None:
        """Add to the call's records the rules that it was flagged or approved under."""
        marks = {"flagged": self.flagged, "approved": self.approved}
        for word, rules in marks.items():
            if rules:
                self.root.tags = _with(self.root.tags, {word: rules})
                self._log(word, rules)

    def _log(self, word: str, rules: list[str], more: str = "") -> None:
        if self.root.sink.path is None:  # with tracing off, nothing else would say so
            call = f"{short_text(self.shown.fn, 80)}({arguments(self.shown, 200)})"
            logger = logging.getLogger("highbar")
            logger.warning("highbar %s %s under %s%s", word, call, ", ".join(rules), more)


def _pointers(args: Mapping[str, Any]) -> list[str]:
    return [f"/args/{pointer_step(name)}" for name in args]


def _with(fragment: JsonFragment, more: Record, without: Container[str] = ()) -> JsonFragment:
    kept = {name: value for name, value in lines.parse(fragment).items() if name not in without}
    text = lines.from_parsed(kept | more).text if kept or more else ""
    return JsonFragment(text, fragment.degraded, fragment.secrets)
