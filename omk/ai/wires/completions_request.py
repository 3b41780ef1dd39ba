"""Writes a prompt as a chat-completions request, for servers and for litellm."""

from itertools import pairwise

from omk.ai.messages import (
    AssistantMessage,
    Content,
    Image,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    text_of,
)
from omk.ai.prompt import Prompt
from omk.ai.repair import STAND_INS
from omk.ai.signatures import REASONING_FIELDS, THINK_TAG
from omk.ai.wires.base import Json, bearer, data_url, session_headers
from omk.ai.wires.think_tags import END_TAG
from omk.ai.wires.thinking_formats import thinking_fields
from omk.system import wire


def headers(prompt: Prompt, key: str | None) -> dict[str, str]:
    result = bearer(key)
    if prompt.compat.send_session_affinity_headers:
        result |= session_headers(prompt, "session_id", "x-client-request-id", "x-session-affinity")
    return result


def conversation(prompt: Prompt, *, for_litellm: bool = False) -> Json:
    """The messages and tools."""
    body: Json = {"messages": _messages(prompt, for_litellm)}
    strict = {"strict": False} if prompt.compat.supports_strict_mode and not for_litellm else {}
    if prompt.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters,
                    **strict,
                },
            }
            for tool in prompt.tools
        ]
    elif prompt.compat.requires_tools_with_tool_history and any(
        isinstance(message, ToolResultMessage) for message in prompt.messages
    ):
        body["tools"] = []
    if prompt.compat.cache_control_format and (marker := prompt.cache_marker):
        # Only a block can be marked, and a message keeps its shape when the marker moves on.
        for message in body["messages"]:
            if message["role"] != "assistant" and isinstance(message["content"], str):
                message["content"] = [{"type": "text", "text": message["content"]}]
        # A marker finds the cache only 20 blocks back, which many parallel calls can exceed, so
        # the place where the last request ended is marked too.
        messages = body["messages"]
        ends = [
            message
            for message, after in pairwise(messages)
            if message["role"] != "assistant" and after["role"] == "assistant"
        ]
        for message in (messages[0], *ends[-1:], messages[-1]):
            message["content"][-1]["cache_control"] = marker
    return body


def payload(prompt: Prompt) -> Json:
    compat = prompt.compat
    body: Json = {"model": prompt.model.id, **conversation(prompt), "stream": True}
    body[compat.max_tokens_field] = prompt.max_tokens
    if compat.supports_usage_in_streaming:
        body["stream_options"] = {"include_usage": True}
    if compat.supports_store:
        body["store"] = False
    usual = prompt.cache == "long" or prompt.model.provider == "openai"
    keyed = {"auto": usual, "enabled": True, "disabled": False}[compat.prompt_cache_key_mode]
    if prompt.session_id and keyed:
        body["prompt_cache_key"] = prompt.session_id[:64]
    if prompt.cache == "long" and not compat.cache_control_format:
        body["prompt_cache_retention"] = "24h"
    if compat.zai_tool_stream and prompt.tools:
        body["tool_stream"] = True
    if compat.open_router_routing:
        body["provider"] = compat.open_router_routing
    if compat.vercel_gateway_routing:
        body["providerOptions"] = {"gateway": compat.vercel_gateway_routing}
    if compat.vllm_priority is not None:
        body["priority"] = compat.vllm_priority
    if prompt.model.reasoning:
        body |= thinking_fields(prompt)
    return body | prompt.model.sampling_at(prompt.thinking)


def _messages(prompt: Prompt, for_litellm: bool) -> list[Json]:
    compat = prompt.compat
    result: list[Json] = []
    if prompt.system:
        developer = prompt.model.reasoning and compat.supports_developer_role and not for_litellm
        result.append({"role": "developer" if developer else "system", "content": prompt.system})

    def add_user(content: str | list[Content]) -> None:
        if compat.requires_assistant_after_tool_result and result and result[-1]["role"] == "tool":
            result.append({"role": "assistant", "content": STAND_INS["results_seen"]})
        result.append({"role": "user", "content": _user_content(content)})

    # A tool message holds only text, so its images follow the last result as the user's.
    # litellm can put them inside Claude's results.
    for_claude = (
        for_litellm and compat.cache_control_format and "openrouter/" not in prompt.model.id
    )
    images: list[Content] = []
    for message in (*prompt.messages, None):
        if isinstance(message, ToolResultMessage):
            text: str | list[Json]
            if for_claude:
                text = _user_content(message.content)
            else:
                images += [block for block in message.content if isinstance(block, Image)]
                text = text_of(message.content) or STAND_INS["see_images"]
            result.append({"role": "tool", "tool_call_id": message.tool_call_id, "content": text})
            if compat.requires_tool_result_name:
                result[-1]["name"] = message.tool_name
            continue
        if images:
            add_user([Text(STAND_INS["result_images"]), *images])
            images = []
        if isinstance(message, AssistantMessage):
            result.append(_reply(message, prompt, for_litellm))
        elif message:
            add_user(message.content)
    return result


def _user_content(content: str | list[Content]) -> str | list[Json]:
    if isinstance(content, str) or all(isinstance(block, Text) for block in content):
        return text_of(content)
    return [
        {"type": "text", "text": block.text}
        if isinstance(block, Text)
        else {"type": "image_url", "image_url": {"url": data_url(block)}}
        for block in content
    ]


def _reply(message: AssistantMessage, prompt: Prompt, for_litellm: bool) -> Json:
    compat = prompt.compat
    no_text = "" if compat.requires_non_null_assistant_content else None
    result: Json = {"role": "assistant", "content": no_text}
    texts, calls = [], []
    for block in message.content:
        if isinstance(block, Text):
            texts.append(block.text)
        elif isinstance(block, ToolCall):
            calls.append(_call(block, for_litellm))
        elif block.thinking_signature == THINK_TAG:
            texts.append(f"{THINK_TAG}{block.thinking}{END_TAG}")
        elif not compat.requires_thinking_as_text:
            _add_thinking(result, block, for_litellm)
        elif block.thinking.strip() and not block.redacted:
            texts.append(block.thinking)
    if texts:
        result["content"] = "\n\n".join(texts)
    if calls:
        result["tool_calls"] = calls
    if compat.requires_reasoning_content_on_assistant_messages and prompt.model.reasoning:
        result.setdefault("reasoning_content", "")
    return result


def _add_thinking(message: Json, block: Thinking, for_litellm: bool) -> None:
    signature = block.thinking_signature
    if signature in REASONING_FIELDS:
        if block.thinking.strip():
            message[signature] = message.get(signature, "") + block.thinking
    elif signature and signature.startswith("[{"):
        try:
            details = wire.decode(signature)
        except ValueError:
            return
        message["reasoning_items" if for_litellm else "reasoning_details"] = details
    elif signature and for_litellm:
        message.setdefault("thinking_blocks", []).append(
            {"type": "redacted_thinking", "data": signature}
            if block.redacted
            else {"type": "thinking", "thinking": block.thinking, "signature": signature}
        )


def _call(call: ToolCall, for_litellm: bool) -> Json:
    function = {"name": call.name, "arguments": wire.encode(call.arguments).decode()}
    result: Json = {"id": call.id, "type": "function", "function": function}
    if signature := call.thought_signature:
        if for_litellm:
            result["provider_specific_fields"] = {"thought_signature": signature}
        elif not signature.startswith("{"):  # other harnesses keep OpenRouter's details here
            result["extra_content"] = {"google": {"thought_signature": signature}}
    return result
