"""The trace format: every type of record, every field, and what each field can hold.

The archive's privacy modes are worked out from `FIELDS`, so a new field needs only its line here
and its name under a type of record. docs/trace-format.md gives the meanings.
"""

from enum import Enum, auto

#: The request header whose value becomes `context.test`.
TEST_HEADER = "X-Highbar-Test"
#: What stands in the place of a value that is withheld.
REDACTED = "[redacted]"


class Content(Enum):
    """What a field can hold, which decides what each privacy mode does with it."""

    #: A count, a time or a flag. Every mode keeps it.
    NUMBER = auto()
    #: Text that highbar makes up, such as an id. Every mode keeps it.
    OWN_TEXT = auto()
    #: A name or an id from the user's program. `structure-only` keeps it; `redacted` searches it.
    NAME = auto()
    #: A list of tools' names, treated as `NAME` is.
    TOOL_NAMES = auto()
    #: The names of parameters, by tool, treated as `NAME` is.
    PARAMETER_NAMES = auto()
    #: Anything at all. `structure-only` removes it; `redacted` searches it.
    USER_DATA = auto()
    #: The same, in a field that must stay an object.
    USER_OBJECT = auto()
    #: An object whose own keys are fields of the format.
    FIELDS = auto()
    #: A list of such objects.
    LIST_OF_FIELDS = auto()
    #: JSON Pointers into the record. They can spell out the user's keys.
    POINTERS = auto()


FIELDS: dict[str, Content] = {
    # Any record
    "v": Content.NUMBER,
    "type": Content.OWN_TEXT,
    "ts": Content.NUMBER,
    "context": Content.USER_OBJECT,
    "turn_id": Content.OWN_TEXT,
    "degraded": Content.POINTERS,
    # Writers and their tools
    "sdk": Content.OWN_TEXT,
    "pid": Content.NUMBER,
    "tools": Content.TOOL_NAMES,
    "names": Content.TOOL_NAMES,
    "params": Content.PARAMETER_NAMES,
    "count": Content.NUMBER,
    # Calls
    "fn": Content.NAME,
    "alias": Content.NAME,
    "call_id": Content.NAME,
    "id": Content.OWN_TEXT,
    "parent_id": Content.OWN_TEXT,
    "args": Content.USER_OBJECT,
    "raw_args": Content.USER_DATA,
    "result": Content.USER_DATA,
    "error": Content.USER_DATA,
    "started_at": Content.NUMBER,
    "ended_at": Content.NUMBER,
    "unfinished": Content.NUMBER,
    "interrupted": Content.NUMBER,
    # Model calls. The name of a fine-tuned model can tell whose it is.
    "model": Content.USER_DATA,
    "provider": Content.USER_DATA,
    "input_tokens": Content.NUMBER,
    "output_tokens": Content.NUMBER,
    "cache_tokens": Content.NUMBER,
    "latency_ms": Content.NUMBER,
    "requested": Content.LIST_OF_FIELDS,
    # Turns
    "message": Content.USER_DATA,
    "response": Content.USER_DATA,
    "status": Content.NUMBER,
    "usage": Content.FIELDS,
    "cached_input_tokens": Content.NUMBER,
    "llm_calls": Content.NUMBER,
    # Only in envelopes
    "run": Content.FIELDS,
    "runId": Content.OWN_TEXT,
    "sessionId": Content.NAME,
    "principal": Content.NAME,
    "tenant": Content.NAME,
    "agentId": Content.NAME,
    "manifest": Content.USER_OBJECT,
    "openCalls": Content.LIST_OF_FIELDS,
    "lastResponse": Content.USER_DATA,
}

#: The fields that a record of any type may have.
COMMON_FIELDS = ("v", "type", "ts", "context", "turn_id", "degraded", "run")

_CALL_FIELDS = ("fn", "args", "raw_args", "id", "parent_id", "call_id")

#: Each type of record, and its other fields.
RECORD_TYPES: dict[str, tuple[str, ...]] = {
    "hello": ("sdk", "pid", "tools"),
    "tools": ("names", "params"),
    "tool_start": _CALL_FIELDS,
    "tool": (
        *_CALL_FIELDS,
        *("alias", "result", "error", "started_at", "ended_at", "unfinished", "interrupted"),
    ),
    "llm": (
        *("model", "provider", "input_tokens", "output_tokens", "cache_tokens"),
        *("latency_ms", "error", "requested"),
    ),
    "turn_start": ("message",),
    "turn": ("message", "response", "usage", "error", "status"),
    "lost": ("count",),
    "run_configured": ("agentId", "manifest"),  # the first event of a live recorder
}

CALL_TYPES = ("tool", "tool_start")
TURN_TYPES = ("turn", "turn_start")
#: The records that tell what an agent did, as against what a writer declared or lost.
ACTIVITY_TYPES = (*CALL_TYPES, "llm", *TURN_TYPES)
DECLARATION_TYPES = ("hello", "tools")
