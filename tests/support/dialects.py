"""A scripted reply as each API streams it.

Each function yields `(event, delta)`, where `delta` is the text that the event adds, None for
framing, or END for the first event of the reply's ending.
"""

import json
from dataclasses import dataclass
from itertools import chain, zip_longest

from tests.support.request import ANTHROPIC, COMPLETIONS, GEMINI, RESPONSES
from tests.support.script import Say, Usage

END = object()


@dataclass
class Reply:
    """A `Say` with everything that it left open filled in."""

    say: Say
    number: int
    model: str
    signature: str
    usage: Usage | None
    long_cache: bool = False

    def calls(self, prefix):
        for index, call in enumerate(self.say.calls):
            yield call.id or f"{prefix}_{self.number}_{index}", call

    def finish(self, **words):
        reason = self.say.finish or ("tools" if self.say.calls else "stop")
        return words.get(reason, reason)


def frame(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def error_body(api, status, message, code=None):
    kinds = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
    kind = kinds.get(status, "api_error" if status >= 500 else "invalid_request_error")
    if api == GEMINI:
        names = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}
        return {"error": {"code": status, "message": message, "status": names.get(status, kind)}}
    if api == ANTHROPIC:
        return {"type": "error", "error": {"type": code or kind, "message": message}}
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def error_event(api, message):
    if api == RESPONSES:
        return {"type": "error", "code": "server_error", "message": message, "param": None}
    return error_body(api, 529 if api == ANTHROPIC else 500, message)


def overflow_message(api, tokens, limit):
    return {
        COMPLETIONS: f"This model's maximum context length is {limit} tokens. You sent {tokens}.",
        ANTHROPIC: f"prompt is too long: {tokens} tokens > {limit} maximum",
        RESPONSES: "Your input exceeds the context window of this model.",
        GEMINI: f"The input token count ({tokens}) exceeds the maximum allowed ({limit}).",
    }[api]


def _openai_usage(usage, read, written):
    total = usage.input + usage.cache_read + usage.cache_write
    return {
        f"{read}_tokens": total,
        f"{written}_tokens": usage.output,
        "total_tokens": total + usage.output,
        f"{read}_tokens_details": {
            "cached_tokens": usage.cache_read,
            "cache_write_tokens": usage.cache_write,
        },
        f"{written}_tokens_details": {"reasoning_tokens": 0},
    }


def _completions(reply):
    say = reply.say
    head = {"id": f"chatcmpl-{reply.number}", "object": "chat.completion.chunk", "created": 1}
    head["model"] = reply.model

    def chunk(delta, finish=None):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    def fragments(position, call_id, call):
        index = {"counted": position, "same": 0, "from-one": position + 1, "missing": None}
        where = {} if index[say.indices] is None else {"index": index[say.indices]}
        first = {**where, "type": "function", "function": {"name": call.name, "arguments": ""}}
        yield chunk({"tool_calls": [{**first, "id": call_id} if say.ids else first]}), None
        for piece in say.deltas(call.arguments):
            yield chunk({"tool_calls": [{**where, "function": {"arguments": piece}}]}), piece

    yield chunk({"role": "assistant", "content": ""}), None
    for piece in say.deltas(say.thinking):
        yield chunk({say.thinking_field: piece}), piece
    for piece in say.deltas(say.text):
        yield chunk({"content": piece}), piece
    calls = [fragments(i, *call) for i, call in enumerate(reply.calls("call"))]
    yield from filter(None, chain(*(zip_longest(*calls) if say.interleave else calls)))
    yield chunk({}, reply.finish(tools="tool_calls")), END
    if reply.usage:
        usage = _openai_usage(reply.usage, "prompt", "completion")
        yield {**head, "choices": [], "usage": usage}, None
    yield "[DONE]", None


def _anthropic(reply):
    say, usage = reply.say, reply.usage or Usage()
    blocks = []  # the block's opening, its delta's type and field, and its content
    if say.thinking:
        opening = {"type": "thinking", "thinking": "", "signature": ""}
        blocks.append((opening, "thinking_delta", "thinking", say.thinking))
    if say.redacted:
        blocks.append(({"type": "redacted_thinking", "data": say.redacted}, "", "", ""))
    if say.text:
        blocks.append(({"type": "text", "text": ""}, "text_delta", "text", say.text))
    for call_id, call in reply.calls("toolu"):
        opening = {"type": "tool_use", "id": call_id, "name": call.name, "input": {}}
        arguments = [""] if call.arguments == "{}" else call.arguments
        blocks.append((opening, "input_json_delta", "partial_json", arguments))

    message = {"id": f"msg_{reply.number}", "type": "message", "role": "assistant", "content": []}
    message |= {"model": reply.model, "stop_reason": None, "stop_sequence": None}
    message["usage"] = {
        "input_tokens": usage.input,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
        "output_tokens": min(1, usage.output),
    }
    if reply.long_cache:
        split = {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": usage.cache_write}
        message["usage"]["cache_creation"] = split
    yield {"type": "message_start", "message": message}, None
    yield {"type": "ping"}, None
    for index, (opening, kind, key, content) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": opening}, None
        delta = {"type": "content_block_delta", "index": index}
        for piece in say.deltas(content):
            yield {**delta, "delta": {"type": kind, key: piece}}, piece
        if key == "thinking" and reply.signature:
            signature = {"type": "signature_delta", "signature": reply.signature}
            yield {**delta, "delta": signature}, None
        yield {"type": "content_block_stop", "index": index}, None
    reason = reply.finish(stop="end_turn", tools="tool_use", length="max_tokens")
    ending = {"type": "message_delta", "delta": {"stop_reason": reason, "stop_sequence": None}}
    yield {**ending, "usage": {"output_tokens": usage.output}}, END
    yield {"type": "message_stop"}, None


def _response_items(reply):
    """Each output item: as opened, as finished, its events' family, and its content."""
    say = reply.say
    if say.thinking:
        item = {"type": "reasoning", "id": f"rs_{reply.number}", "summary": []}
        done = {"summary": [{"type": "summary_text", "text": "".join(say.thinking)}]}
        if reply.signature:
            done["encrypted_content"] = reply.signature
        yield item, item | done, "reasoning_summary_text", say.thinking
    if say.text:
        item = {"type": "message", "id": f"msg_{reply.number}", "role": "assistant"}
        item |= {"status": "in_progress", "content": []}
        part = {"type": "output_text", "text": "".join(say.text), "annotations": []}
        yield item, item | {"status": "completed", "content": [part]}, "output_text", say.text
    for index, (call_id, call) in enumerate(reply.calls("call")):
        item = {"type": "function_call", "id": f"fc_{reply.number}_{index}", "call_id": call_id}
        item |= {"name": call.name, "arguments": "", "status": "in_progress"}
        done = {"arguments": call.arguments, "status": "completed"}
        yield item, item | done, "function_call_arguments", call.arguments


def _response_events(reply):
    response = {"id": f"resp_{reply.number}", "object": "response", "created_at": 1}
    response |= {"model": reply.model, "status": "in_progress", "output": []}
    yield "created", {"response": response}, None
    output = []
    for index, (opened, finished, family, content) in enumerate(_response_items(reply)):
        yield "output_item.added", {"output_index": index, "item": opened}, None
        where = {"output_index": index, "item_id": opened["id"]}
        holder = {"reasoning": "summary", "message": "content"}.get(opened["type"])
        part_event = "reasoning_summary_part" if holder == "summary" else "content_part"
        if holder:
            where[f"{holder}_index"] = 0
            part = finished[holder][0]
            yield f"{part_event}.added", {**where, "part": {**part, "text": ""}}, None
        for piece in reply.say.deltas(content):
            yield f"{family}.delta", {**where, "delta": piece}, piece
        yield f"{family}.done", {**where, "text" if holder else "arguments": "".join(content)}, None
        if holder:
            yield f"{part_event}.done", {**where, "part": part}, None
        yield "output_item.done", {"output_index": index, "item": finished}, None
        output.append(finished)
    reason = reply.finish(stop=None, tools=None, length="max_output_tokens")
    status = "incomplete" if reason else "completed"
    response = response | {"status": status, "output": output}
    response["incomplete_details"] = reason and {"reason": reason}
    response["usage"] = reply.usage and _openai_usage(reply.usage, "input", "output")
    yield status, {"response": response}, END


def _responses(reply):
    for number, (name, fields, delta) in enumerate(_response_events(reply)):
        yield {"type": f"response.{name}", "sequence_number": number, **fields}, delta


def _gemini(reply):
    """A call comes whole. The signature is on the first call, or else on an empty last part."""
    say = reply.say
    head = {"modelVersion": reply.model, "responseId": f"gem-{reply.number}"}
    signed = {"thoughtSignature": reply.signature} if reply.signature else {}

    def chunk(part, **more):
        return {"candidates": [{"content": {"role": "model", "parts": [part]}, **more}], **head}

    for piece in say.deltas(say.thinking):
        yield chunk({"text": piece, "thought": True}), piece
    for piece in say.deltas(say.text):
        yield chunk({"text": piece}), piece
    reason = reply.finish(stop="STOP", tools="STOP", length="MAX_TOKENS")
    for call in say.calls:
        try:
            made = {"name": call.name, "args": json.loads(call.arguments or "{}")}
        except ValueError:
            reason = "MALFORMED_FUNCTION_CALL"
            break
        made |= {"id": call.id} if call.id else {}
        yield chunk({"functionCall": made, **signed}), call.arguments
        signed = {}
    ending = chunk({"text": "", **signed}, finishReason=reason)
    if usage := reply.usage:
        prompt = usage.input + usage.cache_read + usage.cache_write
        ending["usageMetadata"] = {
            "promptTokenCount": prompt,
            "cachedContentTokenCount": usage.cache_read,
            "candidatesTokenCount": usage.output - usage.output // 2,
            "thoughtsTokenCount": usage.output // 2,
            "totalTokenCount": prompt + usage.output,
        }
    yield ending, END


STREAMS = {COMPLETIONS: _completions, ANTHROPIC: _anthropic, RESPONSES: _responses, GEMINI: _gemini}
