"""The ways in which a server may differ from the API that it imitates."""

from typing import Any, Literal

from omk.system.wire import Record

ThinkingFormat = Literal[
    "openai",
    "openrouter",
    "deepseek",
    "together",
    "zai",
    "qwen",
    "qwen-chat-template",
    "string-thinking",
    "ant-ling",
]


class Compat(Record):
    """The `compat` object of models.json. docs/models.md describes each flag."""

    supports_long_cache_retention: bool = True
    send_session_affinity_headers: bool = False

    # openai-completions
    supports_store: bool = True
    supports_developer_role: bool = True
    supports_reasoning_effort: bool = True
    supports_usage_in_streaming: bool = True
    supports_strict_mode: bool = True
    requires_tool_result_name: bool = False
    requires_assistant_after_tool_result: bool = False
    requires_thinking_as_text: bool = False
    requires_reasoning_content_on_assistant_messages: bool = False
    zai_tool_stream: bool = False
    max_tokens_field: Literal["max_completion_tokens", "max_tokens"] = "max_completion_tokens"
    cache_control_format: Literal["anthropic"] | None = None
    thinking_format: ThinkingFormat = "openai"
    open_router_routing: dict[str, Any] | None = None
    vercel_gateway_routing: dict[str, Any] | None = None

    # openai-responses
    send_session_id_header: bool = True

    # anthropic-messages
    supports_eager_tool_input_streaming: bool = True
    supports_cache_control_on_tools: bool = True
    force_adaptive_thinking: bool = False
    allow_empty_signature: bool = False
