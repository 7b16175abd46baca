"""The attributes' names. Of several, the first is the one that is sent, and all are read.

`gen_ai.*` is from OpenTelemetry's GenAI conventions or from Strands, `highbar.*` is ours, and most
others are OpenInference's.
"""

AGENT, TOOL, CHAT = "invoke_agent", "execute_tool", "chat"
#: What each value of `operation` stands for.
OPERATIONS = {
    **dict.fromkeys([AGENT, "invoke_workflow", "AGENT"], AGENT),
    **dict.fromkeys([TOOL, "TOOL"], TOOL),
    **dict.fromkeys([CHAT, "text_completion", "generate_content", "LLM"], CHAT),
}

NAMES = {
    "operation": ("gen_ai.operation.name", "openinference.span.kind"),
    "session_id": ("gen_ai.conversation.id", "session.id"),
    "error_type": ("error.type",),
    "input": ("gen_ai.input.messages", "gen_ai.user.message/content", "input.value"),
    "output": ("gen_ai.output.messages", "gen_ai.choice/message", "output.value"),
    # Calls. An event's attribute is `event/attribute`, and `llm.tools.*` is a flattened list.
    "fn": ("gen_ai.tool.name", "tool.name"),
    "call_id": ("gen_ai.tool.call.id", "tool.id", "tool_call.id"),
    "args": ("gen_ai.tool.call.arguments", "gen_ai.tool.message/content", "input.value"),
    "result": ("gen_ai.tool.call.result", "gen_ai.choice/message", "output.value"),
    "status": ("gen_ai.tool.status",),
    "tools": ("gen_ai.tool.definitions", "gen_ai.agent.tools"),
    "tool_schemas": ("llm.tools.*.tool.json_schema",),
    # Model calls
    "model": ("gen_ai.request.model", "gen_ai.response.model", "llm.model_name"),
    "provider": ("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system"),
    "input_tokens": (
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.prompt_tokens",
        "llm.token_count.prompt",
    ),
    "output_tokens": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
    ),
    "cache_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "requests": ("llm.output_messages.*.tool_call.function.name",),
    # What the conventions have no word for
    "rule": ("highbar.rule",),
    "outcome": ("highbar.outcome",),
    "reason": ("highbar.reason",),
    "degraded": ("highbar.degraded",),
}
