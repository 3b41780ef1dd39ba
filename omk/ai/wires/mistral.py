"""`mistral-conversations`: chat completions for a server that refuses any field it lacks."""

from msgspec.structs import replace

from omk.ai.messages import AssistantMessage, ModelMessage, Thinking
from omk.ai.prompt import Prompt
from omk.ai.wires import completions_request
from omk.ai.wires.base import Json, Wire, bearer, join_url
from omk.ai.wires.completions import CompletionsDecoder

_THINKING = "reasoning_content"


def url(base: str, prompt: Prompt) -> str:
    return join_url(base or "https://api.mistral.ai", "/v1/chat/completions")


def headers(prompt: Prompt, key: str | None) -> dict[str, str]:
    return bearer(key) | ({"x-affinity": prompt.session_id} if prompt.session_id else {})


def payload(prompt: Prompt) -> Json:
    compat = replace(
        prompt.compat,
        supports_store=False,
        supports_developer_role=False,
        supports_usage_in_streaming=False,  # it comes unasked
        requires_tool_result_name=True,
        requires_assistant_after_tool_result=True,
        max_tokens_field="max_tokens",
    )
    messages = [_with_thinking_kept(message) for message in prompt.messages]
    body = completions_request.payload(
        replace(prompt, compat=compat, messages=messages, cache="none")
    )
    for message in body["messages"]:
        if thought := message.pop(_THINKING, None):
            said = [_text(message["content"])] if message["content"] else []
            message["content"] = [{"type": "thinking", "thinking": [_text(thought)]}, *said]
    if prompt.session_id:
        body["prompt_cache_key"] = prompt.session_id[:64]
    return body


def _with_thinking_kept(message: ModelMessage) -> ModelMessage:
    """Mistral's thinking has no signature, and would otherwise be left out."""
    if not isinstance(message, AssistantMessage):
        return message
    content = [
        Thinking(block.thinking, _THINKING) if isinstance(block, Thinking) else block
        for block in message.content
    ]
    return replace(message, content=content)


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


WIRE = Wire(url, headers, payload, CompletionsDecoder)
