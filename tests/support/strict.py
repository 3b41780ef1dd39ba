"""The reasons for which real providers refuse a request."""

import base64
import json
import re

from tests.support.request import ANTHROPIC, COMPLETIONS, GEMINI, RESPONSES, blocks

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_CALL_ID = {COMPLETIONS: re.compile(r".{1,40}"), ANTHROPIC: _NAME, RESPONSES: _NAME, GEMINI: _NAME}
_UNSIGNED = base64.b64encode(b"skip_thought_signature_validator").decode()
_MAGIC = {"png": b"\x89PNG", "jpeg": b"\xff\xd8\xff", "gif": b"GIF8", "webp": b"RIFF"}


def objection(request, signed):
    """Why a provider would answer 400, or None. `signed` maps signatures to (api, thinking)."""
    own_rules = {COMPLETIONS: _completions, ANTHROPIC: _anthropic, RESPONSES: _responses}
    own_rules[GEMINI] = _gemini
    rules = (_envelope, _tools, _pairing, _content, own_rules[request.api])
    try:
        found = [problem for rule in rules for problem in rule(request)]
        found += _signatures(request, signed)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        return f"malformed request: {error!r}"
    return "; ".join(found) or None


def _envelope(request):
    json.dumps(request.body, ensure_ascii=False, allow_nan=False).encode()  # lone surrogates, NaN
    if "json" not in request.headers.get("content-type", ""):
        yield "the content type is not JSON"
    if not request.model:
        yield "no model"
    if not ("alt=sse" in request.path if request.api == GEMINI else request.body.get("stream")):
        yield "this server only streams"
    if not request.messages:
        yield "no messages"


def _tools(request):
    if len(request.tools) != len(request.tool_specs):
        yield "tool names must be unique"
    for name, schema in request.tools.items():
        if not _NAME.fullmatch(name):
            yield f"bad tool name {name!r}"
        if schema.get("type") != "object":
            yield f"the schema of {name} is not an object"


def _pairing(request):
    waiting, seen = set(), set()
    for message in request.messages:
        if message.role == "tool":
            if message.call_id not in waiting:
                yield f"result {message.call_id!r} answers no call of the message before it"
            waiting.discard(message.call_id)
            continue
        if waiting:
            yield f"calls without a result: {sorted(waiting)}"
        waiting = {call.id for call in message.calls}
        for call in message.calls:
            if not _CALL_ID[request.api].fullmatch(call.id):
                yield f"bad call id {call.id!r}"
            if call.id in seen:
                yield f"call id {call.id!r} is used twice"
            if not _NAME.fullmatch(call.name):
                yield f"bad name {call.name!r} in a call"
            if not isinstance(call.arguments, dict):
                yield f"the arguments of {call.id!r} are not an object"
            seen.add(call.id)
    if waiting:
        yield f"calls without a result: {sorted(waiting)}"


def _content(request):
    for index, message in enumerate(request.conversation):
        if message.role not in ("system", "user", "assistant", "tool"):
            yield f"unknown role {message.role!r}"
        if not (message.text.strip() or message.images or message.calls):
            yield f"message {index} ({message.role}) is blank"
        for url in message.images:
            kind, data = re.fullmatch(r"data:image/(\w+);base64,(.*)", url).groups()
            if not base64.b64decode(data, validate=True).startswith(_MAGIC[kind]):
                yield f"an image is not the {kind} it claims to be"


def _signatures(request, signed):
    if request.api == COMPLETIONS:
        return
    if request.api == GEMINI:
        parts = [part for sent in request.body["contents"] for part in sent["parts"]]
        for signature in {part.get("thoughtSignature") for part in parts} - {None, _UNSIGNED}:
            if signed.get(signature, (GEMINI,))[0] != GEMINI:
                yield f"signature {signature!r} came from {signed[signature][0]}"
            if not re.fullmatch(r"[\w+/-]+=*", signature) or signature.startswith("reasoning"):
                yield f"{signature!r} is no thought signature"
        return
    for message in request.messages:
        for text, signature in message.thinking:
            api, original = signed.get(signature, (request.api, text))
            if not signature:
                yield "thinking without a signature"
            elif api != request.api:
                yield f"signature {signature!r} came from {api}"
            elif api == ANTHROPIC and text != original:
                yield f"the thinking signed {signature!r} was changed"


def _completions(request):
    if request.body.get("tools") == []:
        yield "tools may not be an empty list"
    if any(sent.get("tool_calls") == [] for sent in request.body["messages"]):
        yield "tool_calls may not be an empty list"
    if any(message.images for message in request.messages if message.role != "user"):
        yield "only user messages may hold images"


def _anthropic(request):
    body = request.body
    if "anthropic-version" not in request.headers:
        yield "no anthropic-version header"
    budget = (body.get("thinking") or {}).get("budget_tokens")
    if body["max_tokens"] <= (budget or 0):
        yield "max_tokens must be above zero and above the thinking budget"
    if budget is not None and budget < 1024:
        yield "the thinking budget must be at least 1024"
    if any(sent["role"] not in ("user", "assistant") for sent in body["messages"]):
        yield "messages must be from the user or the assistant"
    if request.roles[-1:] == ["assistant"]:
        yield "the conversation must end with a user message"
    parts = [part for sent in body["messages"] for part in blocks(sent["content"])]
    for part in parts:
        if part.get("is_error") and any(x["type"] != "text" for x in blocks(part.get("content"))):
            yield "a failed tool result may hold only text"
    parts += [inner for part in parts for inner in blocks(part.get("content"))]
    parts += blocks(body.get("system"))
    if any(part["type"] == "text" and not part["text"].strip() for part in parts):
        yield "a text block is blank"
    marked = [part for part in parts + (body.get("tools") or []) if part.get("cache_control")]
    if len(marked) > 4:
        yield "more than 4 cache_control markers"
    if any("thinking" in part.get("type", "") for part in marked):
        yield "thinking cannot carry cache_control"


def _responses(request):
    if request.body.get("max_output_tokens", 16) < 16:
        yield "max_output_tokens must be at least 16"
    prefixes = {"function_call": "fc", "reasoning": "rs", "message": "msg"}
    for item in request.body["input"]:
        prefix = prefixes.get(item.get("type"), "")
        if "id" in item and not (_NAME.fullmatch(item["id"]) and item["id"].startswith(prefix)):
            yield f"bad item id {item['id']!r}"
        if "role" in item and not isinstance(item["content"], str):
            side = "output_" if item["role"] == "assistant" else "input_"
            if not all(part["type"].startswith(side) for part in item["content"]):
                yield f"{item['role']} content must have {side}* types"


def _gemini(request):
    body = request.body
    old = re.search(r"gemini-[12]\b", request.model)
    known = {"contents", "systemInstruction", "tools", "toolConfig", "generationConfig"}
    for name in body.keys() - known:
        yield f"unknown field {name!r}"
    thinking = body.get("generationConfig", {}).get("thinkingConfig", {})
    if "thinkingLevel" in thinking and (old or "thinkingBudget" in thinking):
        yield "a thinking level needs Gemini 3, and rules out a budget"
    if request.roles[-1:] == ["assistant"]:
        yield "the conversation must end with a user turn"
    called = []
    for sent in body["contents"]:
        answers = [part["functionResponse"] for part in sent["parts"] if "functionResponse" in part]
        if [answer["name"] for answer in answers] != called:
            yield "the turn after function calls must answer each of them, in order"
        if old and any("parts" in answer for answer in answers):
            yield "images inside a function response need Gemini 3"
        calls = [part for part in sent["parts"] if "functionCall" in part]
        if calls and not old and not calls[0].get("thoughtSignature"):
            yield "the first function call of a turn lacks its thought signature"
        called = [part["functionCall"]["name"] for part in calls]
