"""`openai-responses`: OpenAI's Responses API, with nothing stored on the server.

Each output item goes back as it came. A reasoning item is kept whole in its thinking signature, a
message's id and phase in its text signature, and a call's item id after a bar in its call id.
"""

import re
from typing import Any

from msgspec import Struct

from omk.ai.failures import Refusal
from omk.ai.messages import (
    AssistantMessage,
    Content,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    text_of,
)
from omk.ai.prompt import Prompt
from omk.ai.reply import Reply
from omk.ai.wires.base import Decoder, Json, Wire, bearer, data_url, join_url, session_headers
from omk.ai.wires.charges import Billed, CopilotUsage, charge, charge_copilot
from omk.system import wire

_MIN_OUTPUT_TOKENS = 16
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")


def headers(prompt: Prompt, key: str | None) -> dict[str, str]:
    result = bearer(key)
    if prompt.compat.send_session_id_header:
        result |= session_headers(prompt, "session-id", "x-client-request-id")
    return result


def payload(prompt: Prompt) -> Json:
    body: Json = {
        "model": prompt.model.id,
        "input": _items(prompt),
        "stream": True,
        "store": False,
    }
    if prompt.compat.supports_max_output_tokens:
        body["max_output_tokens"] = max(prompt.max_tokens, _MIN_OUTPUT_TOKENS)
    if prompt.tools:
        # Strict mode is this API's default, and it would make every optional argument required.
        strict = {} if prompt.compat.supports_strict_mode is False else {"strict": False}
        body["tools"] = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                **strict,
            }
            for tool in prompt.tools
        ]
    if prompt.session_id and prompt.compat.prompt_cache_key_mode != "disabled":
        body["prompt_cache_key"] = prompt.session_id[:64]
    if prompt.cache == "long":
        body["prompt_cache_retention"] = "24h"
    if prompt.model.reasoning:
        body["include"] = ["reasoning.encrypted_content"]
        summary = {} if prompt.thinking == "off" else {"summary": "auto"}
        body["reasoning"] = {"effort": prompt.effort or "none", **summary}
    return body | prompt.model.sampling_at(prompt.thinking)


def _items(prompt: Prompt) -> list[Json]:
    items: list[Json] = []
    if prompt.system:
        developer = prompt.model.reasoning and prompt.compat.supports_developer_role is not False
        items.append({"role": "developer" if developer else "system", "content": prompt.system})
    for message in prompt.messages:
        if isinstance(message, AssistantMessage):
            items += _reply_items(message, len(items))
        elif isinstance(message, ToolResultMessage):
            plain = all(isinstance(block, Text) for block in message.content)
            items.append(
                {
                    "type": "function_call_output",
                    "call_id": message.tool_call_id.partition("|")[0],
                    "output": text_of(message.content) if plain else _parts(message.content),
                }
            )
        else:
            items.append({"role": "user", "content": _parts(message.content)})
    return items


def _parts(content: str | list[Content]) -> list[Json]:
    return [
        {"type": "input_text", "text": block.text}
        if isinstance(block, Text)
        else {"type": "input_image", "detail": "auto", "image_url": data_url(block)}
        for block in ([Text(content)] if isinstance(content, str) else content)
    ]


def _reply_items(message: AssistantMessage, position: int) -> list[Json]:
    items: list[Json] = []
    # An item's id ties it to the reasoning before it, and is refused when that is missing.
    reasoned = False
    for block in message.content:
        if isinstance(block, Thinking):
            item = _object(block.thinking_signature)
            if item.get("type") == "reasoning" and item.get("encrypted_content"):
                if not _is_item_id(str(item.get("id") or ""), ""):
                    item.pop("id", None)
                items.append(item)
                reasoned = True
            continue
        if isinstance(block, ToolCall):
            call_id, _, item_id = block.id.partition("|")
            arguments = wire.encode(block.arguments).decode()
            item = {"type": "function_call", "call_id": call_id, "name": block.name}
            item["arguments"] = arguments
        else:
            signature = _object(block.text_signature) or {"id": block.text_signature}
            item_id = str(signature.get("id") or "")
            part = {"type": "output_text", "text": block.text, "annotations": []}
            item = {"type": "message", "role": "assistant", "content": [part]}
            # The API's schema requires both. An id that OpenAI never gave is tied to nothing.
            item |= {"status": "completed", "id": f"msg_omk_{position + len(items)}"}
            if signature.get("phase") in ("commentary", "final_answer"):
                item["phase"] = signature["phase"]
        if reasoned and _is_item_id(item_id, "fc" if "call_id" in item else "msg"):
            item["id"] = item_id
        items.append(item)
    return items


def _is_item_id(id: str, prefix: str) -> bool:
    return id.startswith(prefix) and re.fullmatch(r"[\w-]{1,64}", id, re.ASCII) is not None


def _object(signature: str | None) -> Json:
    try:
        value = wire.decode(signature) if signature else None
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


class _Details(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reason: str | None = None


class _Usage(Billed):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _Details | None = None


class _Response(Struct):
    id: str | None = None
    model: str | None = None
    status: str | None = None
    usage: _Usage | None = None
    incomplete_details: _Details | None = None
    error: Any = None


class _Part(Struct, omit_defaults=True):
    type: str = ""
    text: str | None = None
    refusal: str | None = None


class _Item(Struct):
    type: str = ""
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | Json | None = None  # an object for the tools that OpenAI runs itself
    phase: str | None = None
    content: list[_Part] | None = None
    summary: list[_Part] | None = None
    encrypted_content: str | None = None


class _Event(Struct):
    type: str = ""
    item_id: str | None = None
    output_index: int | None = None
    summary_index: int = 0
    delta: Any = None
    item: _Item | None = None
    response: _Response | None = None
    copilot_usage: CopilotUsage | None = None
    error: Any = None
    refusal: Any = None
    code: Any = None
    message: Any = None


class ResponsesDecoder(Decoder[_Event]):
    shape = _Event

    def __init__(self, reply: Reply, prompt: Prompt) -> None:
        super().__init__(reply, prompt)
        self._calls: dict[str | int, int] = {}  # by item id, call id and output index
        self._last_call: int | None = None
        self._text_streamed = False
        self._thinking: Thinking | None = None

    def handle(self, event: _Event) -> None:
        if event.error or event.type == "error":
            raise Refusal.in_stream(event.error or {"code": event.code, "message": event.message})
        if event.delta and isinstance(event.delta, str):
            self._grow(event, event.delta)
        elif event.type == "response.refusal.done":
            self.refuse(str(event.refusal))
        elif event.type == "response.reasoning_summary_part.added" and event.summary_index:
            self._thinking = self.reply.add_thinking("\n\n")
        elif event.type == "response.output_item.added" and event.item:
            if event.item.type == "function_call":
                self._start_call(event.item, event.output_index)
        elif event.type == "response.output_item.done" and event.item:
            self._end_item(event.item, event.output_index)
        elif event.response:
            self._response(event.type, event.response)
            charge_copilot(self.reply, event.copilot_usage)

    def _grow(self, event: _Event, delta: str) -> None:
        match event.type:
            case "response.output_text.delta":
                self._text_streamed = True
                self.answer.add(delta)
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._thinking = self.reply.add_thinking(delta)
            case "response.function_call_arguments.delta":
                index = self._find(event.output_index, event.item_id)
                if (index := self._last_call if index is None else index) is not None:
                    self.reply.add_arguments(index, delta)

    def _find(self, *keys: str | int | None) -> int | None:
        return next((self._calls[k] for k in keys if k is not None and k in self._calls), None)

    def _start_call(self, item: _Item, position: int | None) -> int:
        call_id = f"{item.call_id}|{item.id}" if item.call_id and item.id else item.call_id
        index = self._last_call = self.reply.start_call(call_id, item.name or "")
        for key in (item.id, item.call_id, position):
            if key is not None:
                self._calls[key] = index
        return index

    def _end_item(self, item: _Item, position: int | None) -> None:
        """The finished item repeats its content, which some servers send nowhere else."""
        if item.type == "function_call":
            index = self._find(position, item.id, item.call_id)
            index = self._start_call(item, position) if index is None else index
            streamed = "".join(self.reply.arguments(index))
            if isinstance(item.arguments, str) and item.arguments.startswith(streamed):
                self.reply.add_arguments(index, item.arguments[len(streamed) :])
            elif item.arguments and not streamed:
                self.reply.add_arguments(index, wire.encode(item.arguments).decode())
        elif item.type == "message":
            self._end_message(item)
        elif item.type == "reasoning":
            whole = "\n\n".join(part.text or "" for part in item.summary or item.content or ())
            thought = self._thinking or self.reply.add_thinking(whole)
            if item.encrypted_content:
                summary = [
                    {"type": "summary_text", "text": x.text or ""} for x in item.summary or ()
                ]
                self.reply.count(item.encrypted_content)
                kept = {"type": "reasoning", "id": item.id, "summary": summary}
                kept["encrypted_content"] = item.encrypted_content
                thought.thinking_signature = wire.encode(kept).decode()
            self._thinking = None
        self.reply.end_block()

    def _end_message(self, item: _Item) -> None:
        parts = item.content or ()
        if refusal := "".join(part.refusal or "" for part in parts):
            self.refuse(refusal)
        whole = "".join(part.text or "" for part in parts)
        if whole and not self._text_streamed:
            self.answer.add(whole)
        self.answer.flush()
        content = self.reply.message.content
        if item.id and (whole or self._text_streamed) and content and isinstance(content[-1], Text):
            signature = {"v": 1, "id": item.id} | ({"phase": item.phase} if item.phase else {})
            content[-1].text_signature = wire.encode(signature).decode()
        self._text_streamed = False

    def _response(self, kind: str, response: _Response) -> None:
        self.identify(response.id, response.model)
        if usage := response.usage:
            details = usage.input_tokens_details or _Details()
            read, written = details.cached_tokens or 0, details.cache_write_tokens or 0
            fresh = (usage.input_tokens or 0) - read - written
            self.reply.set_usage(fresh, usage.output_tokens or 0, read, written)
            charge(self.reply, usage)
        if kind not in _ENDINGS:
            return
        status = kind.removeprefix("response.")
        if status == "completed" and response.status != "in_progress":
            status = response.status or status  # some servers end every stream with this event
        if status == "failed":
            raise Refusal.in_stream(response.error or "the response failed")
        reason = response.incomplete_details.reason if response.incomplete_details else None
        self.stop(reason or ("length" if status == "incomplete" else status))
        self.ended = True


WIRE = Wire(lambda base, _: join_url(base, "/responses"), headers, payload, ResponsesDecoder)
