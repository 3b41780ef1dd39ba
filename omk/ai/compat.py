"""The ways in which a server may differ from the API that it imitates."""

from typing import Any, Literal

from msgspec import field

from omk.system.wire import Record

ThinkingFormat = Literal[
    "openai",
    "openrouter",
    "deepseek",
    "together",
    "zai",
    "qwen",
    "baseten",
    "chat-template",
    "qwen-chat-template",
    "string-thinking",
    "ant-ling",
]


class TemplateVariable(Record):
    """An argument of a chat template that follows the thinking level."""

    name: Literal["thinking.enabled", "thinking.effort", "thinking.budget"] = field(name="$var")
    omit_when_off: bool = False


TemplateArguments = dict[str, str | int | float | bool | TemplateVariable | None]


class Compat(Record):
    """The `compat` object of models.json. docs/models.md describes each flag."""

    supports_long_cache_retention: bool = True
    send_session_affinity_headers: bool = False
    session_affinity_format: Literal["openai", "openai-nosession", "openrouter"] = "openai"

    # Both of OpenAI's APIs. None is true for openai-responses, and false for openai-completions.
    supports_developer_role: bool | None = None
    supports_strict_mode: bool | None = None
    prompt_cache_key_mode: Literal["auto", "enabled", "disabled"] = "auto"

    # openai-completions
    supports_store: bool = True
    supports_reasoning_effort: bool = True
    supports_usage_in_streaming: bool = True
    supports_finish_reason: bool = True
    requires_non_null_assistant_content: bool = False
    requires_tools_with_tool_history: bool = False
    requires_tool_result_name: bool = False
    requires_assistant_after_tool_result: bool = False
    requires_thinking_as_text: bool = False
    requires_reasoning_content_on_assistant_messages: bool = False
    zai_tool_stream: bool = False
    max_tokens_field: Literal["max_completion_tokens", "max_tokens"] = "max_completion_tokens"
    cache_control_format: Literal["anthropic"] | None = None
    thinking_format: ThinkingFormat = "openai"
    chat_template_kwargs: TemplateArguments = {}
    chat_template_args: TemplateArguments = {}
    thinking_token_budget_field: (
        Literal["thinking_token_budget", "thinking_budget", "thinking_budget_tokens"] | None
    ) = None
    supports_thinking_token_budget: bool = False
    vllm_priority: int | None = None
    open_router_routing: dict[str, Any] | None = None
    vercel_gateway_routing: dict[str, Any] | None = None

    # openai-responses
    send_session_id_header: bool = True
    supports_max_output_tokens: bool = True

    # anthropic-messages
    supports_eager_tool_input_streaming: bool = True
    supports_cache_control_on_tools: bool = True
    force_adaptive_thinking: bool = False
    allow_empty_signature: bool = False
