"""The trace format: every type of record, every field, and what each field can hold.

The archive's privacy modes follow from these tables. To add a field, give it a line in `FIELDS`,
name it in `RECORD_TYPES`, and explain it in docs/trace-format.md. A field that is not listed is
dropped by `structure-only` and searched by `redacted`.
"""

from enum import Enum, auto

#: The request header whose value becomes `context.test`.
TEST_HEADER = "X-Highbar-Test"
#: The request header that holds a token from `hb.hand_off()`.
HANDOFF_HEADER = "X-Highbar-Handoff"
#: The context key that names a conversation, where nothing says otherwise.
SESSION_KEY = "session_id"
#: A reader refuses a longer line, so a writer cuts values to fit.
MAX_LINE_SIZE = 64 * 1024 * 1024
#: How the `error` of a turn begins if its response was cut off or never begun.
INCOMPLETE = "Incomplete: "


class Content(Enum):
    """What a field can hold, which decides what each privacy mode does with it."""

    # Every mode keeps these.
    #: A count, a time or a flag.
    NUMBER = auto()
    #: Text that highbar makes up, such as an id.
    OWN_TEXT = auto()

    # `structure-only` keeps these, and `redacted` searches them.
    #: A name or an id from the user's program.
    NAME = auto()
    #: A list of tools' names.
    TOOL_NAMES = auto()
    #: A list of rules' names.
    RULE_NAMES = auto()
    #: Lists of parameters' names, by tool. A `TOOL_NAMES` field beside it must name those tools.
    PARAMETER_NAMES = auto()

    # `structure-only` removes these and says so in `degraded`, and `redacted` searches them.
    #: Anything at all.
    USER_DATA = auto()
    #: An object with the user's own keys.
    USER_OBJECT = auto()
    #: Input that could not be parsed. It cannot be searched by key, so a policy with keys removes
    #: all of it.
    UNPARSED = auto()
    #: Why something failed. `structure-only` keeps the fact that it did.
    ERROR = auto()

    # These hold other fields, each of which is treated by its own content.
    #: An object whose keys are in `FIELDS`.
    FIELDS = auto()
    #: A list of such objects.
    LIST_OF_FIELDS = auto()
    #: An object whose keys are in `RUN_FIELDS`.
    RUN = auto()
    #: A list of whole records, each with a `degraded` of its own.
    RECORDS = auto()

    #: An object of the user's, of which `structure-only` keeps the tool and parameter names.
    MANIFEST = auto()
    #: JSON Pointers. Both modes rewrite them, since a pointer can spell out the user's keys.
    POINTERS = auto()
    #: Type names by JSON Pointer. An entry is removed along with the value that it describes.
    TYPES = auto()


#: The fields of records, and of the objects in them. A name has the same content in all of them.
FIELDS: dict[str, Content] = {
    # Any record
    "v": Content.NUMBER,
    "type": Content.OWN_TEXT,
    "ts": Content.NUMBER,
    "degraded": Content.POINTERS,
    "partial": Content.POINTERS,
    "types": Content.TYPES,
    # Writers and their tools
    "sdk": Content.NAME,  # another writer may put any text here
    "pid": Content.NUMBER,
    "tools": Content.TOOL_NAMES,
    "names": Content.TOOL_NAMES,
    "params": Content.PARAMETER_NAMES,
    "writer": Content.OWN_TEXT,
    "count": Content.NUMBER,
    # Gaps
    "tool": Content.NAME,
    "adapter": Content.NAME,
    "reason": Content.USER_DATA,
    # Calls
    "fn": Content.NAME,
    "alias": Content.NAME,
    "aliases": Content.TOOL_NAMES,
    "namespace": Content.NAME,
    "call_id": Content.NAME,
    "id": Content.OWN_TEXT,
    "parent_id": Content.OWN_TEXT,
    "same_as": Content.NAME,  # a client may send any text, as for `serves`
    "serves": Content.NAME,
    "args": Content.USER_OBJECT,
    "raw_args": Content.UNPARSED,
    "result": Content.USER_DATA,
    "error": Content.ERROR,
    "started_at": Content.NUMBER,
    "ended_at": Content.NUMBER,
    "unfinished": Content.NUMBER,
    "interrupted": Content.NUMBER,
    "unjudged": Content.NUMBER,
    "stubbed": Content.NUMBER,
    "bypassed": Content.NUMBER,
    "remote": Content.NUMBER,
    # Enforcing
    "rule": Content.NAME,
    "flagged": Content.RULE_NAMES,
    "approved": Content.RULE_NAMES,
    "unverified": Content.NUMBER,
    "paused": Content.NUMBER,
    # Turns, and the tags that they give to other records
    "message": Content.USER_DATA,
    "response": Content.USER_DATA,
    "status": Content.NUMBER,
    "usage": Content.FIELDS,
    "cached_input_tokens": Content.NUMBER,
    "llm_calls": Content.NUMBER,
    "context": Content.USER_OBJECT,
    "turn_id": Content.OWN_TEXT,
    "parent_turn_id": Content.OWN_TEXT,
    "inherited_test": Content.NUMBER,
    "agent_run": Content.NUMBER,
    "filled_in": Content.NUMBER,
    "replaces": Content.USER_OBJECT,
    "records": Content.NUMBER,
    "uncounted": Content.NUMBER,
    "background": Content.NUMBER,
    "job": Content.OWN_TEXT,
    "started_by": Content.USER_DATA,
    # Hand-offs
    "name": Content.USER_DATA,
    "handoff_id": Content.OWN_TEXT,
    # Model calls. The name of a fine-tuned model can tell whose it is.
    "model": Content.USER_DATA,
    "provider": Content.USER_DATA,
    "input_tokens": Content.NUMBER,
    "output_tokens": Content.NUMBER,
    "cache_tokens": Content.NUMBER,
    "latency_ms": Content.NUMBER,
    "cancelled": Content.NUMBER,
    "scripted": Content.NUMBER,
    "live": Content.NUMBER,
    "outside": Content.NUMBER,
    "stream_id": Content.OWN_TEXT,
    "continues": Content.NAME,  # a caller may pass any text
    "requested": Content.LIST_OF_FIELDS,
    # Only from a reader of a folder
    "source_file": Content.NAME,
    # Only from a live recorder
    "run": Content.RUN,
    "agentId": Content.NAME,
    "manifest": Content.MANIFEST,
}

#: Which run a record belongs to. These are apart from `FIELDS`, so that `structure-only` does not
#: keep a `principal` or a `tenant` that another writer put elsewhere in a record.
RUN_FIELDS: dict[str, Content] = {
    "runId": Content.OWN_TEXT,
    "sessionId": Content.NAME,
    "principal": Content.NAME,
    "tenant": Content.NAME,
}

#: The fields of `recording.snapshot` in an envelope.
SNAPSHOT_FIELDS: dict[str, Content] = {
    "openCalls": Content.RECORDS,
    "lastResponse": Content.USER_DATA,
}

#: The fields that a record of any type may have.
COMMON_FIELDS = (
    *("v", "type", "ts", "context", "turn_id", "degraded", "partial", "run"),
    *("uncounted", "background", "job", "started_by", "serves", "source_file"),
)

_CALL_FIELDS = (
    *("fn", "alias", "aliases", "namespace", "args", "raw_args"),
    *("id", "parent_id", "same_as", "call_id", "stubbed", "bypassed", "remote", "types"),
    *("flagged", "approved"),
)

#: Each type of record, and its other fields.
RECORD_TYPES: dict[str, tuple[str, ...]] = {
    "hello": ("sdk", "pid", "writer", "tools"),
    "tools": ("names", "params", "writer"),
    "undeclared": ("names", "adapter", "writer"),
    "tool_start": _CALL_FIELDS,
    "tool": (
        *_CALL_FIELDS,
        *("result", "error", "started_at", "ended_at", "unfinished", "interrupted", "unjudged"),
    ),
    "llm": (
        *("model", "provider", "input_tokens", "output_tokens", "cache_tokens"),
        *("latency_ms", "error", "cancelled", "requested", "continues", "id"),
    ),
    "witnessed": (
        *("model", "input_tokens", "output_tokens", "cache_tokens"),
        *("error", "requested", "scripted", "live", "outside", "unfinished", "stream_id", "id"),
    ),
    "refused": (
        *("fn", "alias", "aliases", "namespace", "args", "raw_args", "types", "remote"),
        *("id", "parent_id", "same_as", "call_id", "rule", "reason", "unverified", "paused"),
    ),
    "withdrawn": ("fn", "call_id", "id"),
    "handoff": ("id", "name", "parent_id"),
    "turn_start": (
        "message",
        "parent_turn_id",
        "inherited_test",
        "handoff_id",
        "agent_run",
        "filled_in",
    ),
    "tag": ("replaces", "id"),
    "turn": (
        *("message", "response", "usage", "error", "status"),
        *("records", "inherited_test", "handoff_id", "agent_run", "filled_in"),
    ),
    "gap": ("reason", "tool", "adapter", "parent_id", "writer", "id"),
    "lost": ("count", "id"),
    "run_configured": ("agentId", "manifest"),  # the first event of a live recorder
}

CALL_TYPES = ("tool", "tool_start")
TURN_TYPES = ("turn", "turn_start")
#: The records that tell what an agent did, as against what a writer declared or lost.
ACTIVITY_TYPES = (
    *CALL_TYPES,
    "refused",
    "llm",
    "witnessed",
    "withdrawn",
    "handoff",
    "tag",
    *TURN_TYPES,
)
DECLARATION_TYPES = ("hello", "tools", "undeclared")
