"""A request as the server received it, and a view of it that is the same for every API."""

import json
from dataclasses import dataclass, field
from functools import cached_property

COMPLETIONS, ANTHROPIC, RESPONSES = APIS = (
    "openai-completions",
    "anthropic-messages",
    "openai-responses",
)
GEMINI = "google-generative-ai"
ALL_APIS = (*APIS, GEMINI)  # local servers imitate only the first three
ENDPOINTS = {
    "/chat/completions": COMPLETIONS,
    "/v1/messages": ANTHROPIC,
    "/responses": RESPONSES,
    ":streamGenerateContent": GEMINI,
}


@dataclass
class SentCall:
    id: str
    name: str
    arguments: dict


@dataclass
class Message:
    role: str  # "system", "user", "assistant" or "tool"
    text: str = ""
    images: list[str] = field(default_factory=list)  # data: URLs
    thinking: list[tuple[str, str | None]] = field(default_factory=list)  # text, signature
    calls: list[SentCall] = field(default_factory=list)
    call_id: str | None = None
    is_error: bool = False  # only anthropic-messages and Gemini can say so


@dataclass(repr=False)
class Request:
    api: str
    path: str
    headers: dict[str, str]  # names in lower case
    raw: bytes
    connection: int  # the client's port: equal for requests on one kept-alive connection
    time: float  # time.monotonic() on arrival

    def __repr__(self):
        return f"<{self.api} request {self.raw[-300:]!r}>"

    @cached_property
    def body(self):
        return json.loads(self.raw.decode())

    @property
    def model(self):
        if self.api == GEMINI:
            return self.path.rpartition("/models/")[2].partition(":")[0]
        return self.body["model"]

    @cached_property
    def conversation(self):
        """Every message, the system prompt included."""
        read = {
            COMPLETIONS: _completions,
            ANTHROPIC: _anthropic,
            RESPONSES: _responses,
            GEMINI: _gemini,
        }
        return list(read[self.api](self.body))

    @property
    def system(self):
        return "\n".join(m.text for m in self.conversation if m.role == "system")

    @property
    def messages(self):
        return [m for m in self.conversation if m.role != "system"]

    @property
    def roles(self):
        return [m.role for m in self.messages]

    @property
    def user_texts(self):
        return [m.text for m in self.messages if m.role == "user"]

    @property
    def last_user_text(self):
        return self.user_texts[-1]

    @property
    def results(self):
        """The text of every tool result."""
        return [m.text for m in self.messages if m.role == "tool"]

    @property
    def text(self):
        """All the text the model would read, for `in` checks."""
        return "\n".join(m.text for m in self.conversation)

    @property
    def tools(self):
        """Each tool's JSON schema, by name."""
        fields = ("parameters", "input_schema", "parametersJsonSchema")
        return {s["name"]: next((s[x] for x in fields if x in s), None) for s in self.tool_specs}

    @property
    def tool_specs(self):
        tools = self.body.get("tools") or []
        if self.api == GEMINI:
            return [spec for tool in tools for spec in tool["functionDeclarations"]]
        return [tool.get("function", tool) for tool in tools]

    @property
    def tool_names(self):
        return list(self.tools)

    @property
    def tokens(self):
        """An estimate at four characters a token, in which images count for nothing."""
        calls = [call.arguments for m in self.conversation for call in m.calls]
        return len(self.text + json.dumps([calls, self.body.get("tools")])) // 4


def blocks(content):
    """Message content as a list of blocks, whichever way it was spelled."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _message(role, content, **fields):
    parts = blocks(content)
    text = "\n".join(part["text"] for part in parts if "text" in part)
    images = [_image(part) for part in parts if "image" in part["type"]]
    return Message("system" if role == "developer" else role, text, images, **fields)


def _image(part):
    if source := part.get("source"):
        return f"data:{source['media_type']};base64,{source['data']}"
    return part["image_url"] if part["type"] == "input_image" else part["image_url"]["url"]


def _completions(body):
    for sent in body["messages"]:
        calls = [
            SentCall(c["id"], c["function"]["name"], json.loads(c["function"]["arguments"]))
            for c in sent.get("tool_calls") or []
        ]
        thought = sent.get("reasoning_content") or sent.get("reasoning")
        yield _message(
            sent["role"],
            sent.get("content"),
            calls=calls,
            call_id=sent.get("tool_call_id"),
            thinking=[(thought, None)] if thought else [],
        )


def _anthropic(body):
    if body.get("system"):
        yield _message("system", body["system"])
    for sent in body["messages"]:
        rest = []
        for part in blocks(sent["content"]):
            if part["type"] != "tool_result":
                rest.append(part)
                continue
            if rest:
                yield _anthropic_message(sent["role"], rest)
                rest = []
            failed = part.get("is_error", False)
            yield _message(
                "tool", part.get("content"), call_id=part["tool_use_id"], is_error=failed
            )
        if rest or not sent["content"]:
            yield _anthropic_message(sent["role"], rest)


def _anthropic_message(role, parts):
    calls = [SentCall(p["id"], p["name"], p["input"]) for p in parts if p["type"] == "tool_use"]
    thinking = [
        (p.get("thinking", ""), p.get("signature", p.get("data")))
        for p in parts
        if p["type"] in ("thinking", "redacted_thinking")
    ]
    return _message(role, parts, calls=calls, thinking=thinking)


def _responses(body):
    messages = [Message("system", body["instructions"])] if body.get("instructions") else []
    for item in body["input"]:
        kind = item.get("type", "message")
        if kind == "function_call_output":
            messages.append(_message("tool", item["output"], call_id=item["call_id"]))
        elif kind == "message" and item["role"] != "assistant":
            messages.append(_message(item["role"], item["content"]))
        else:
            if not messages or messages[-1].role != "assistant":
                messages.append(Message("assistant"))
            _add_output_item(messages[-1], kind, item)
    return messages


def _add_output_item(reply, kind, item):
    if kind == "message":
        reply.text += _message("assistant", item["content"]).text
    elif kind == "function_call":
        reply.calls.append(SentCall(item["call_id"], item["name"], json.loads(item["arguments"])))
    elif kind == "reasoning":
        summary = "".join(part["text"] for part in item["summary"])
        reply.thinking.append((summary, item.get("encrypted_content")))
    else:
        raise ValueError(f"unknown input item {kind!r}")


def _gemini(body):
    if system := body.get("systemInstruction"):
        yield _gemini_message("system", system["parts"])
    for turn, sent in enumerate(body["contents"]):
        answers = [part["functionResponse"] for part in sent["parts"] if "functionResponse" in part]
        for index, answer in enumerate(answers):
            [(key, text)] = answer["response"].items()
            result = _gemini_message("tool", [{"text": text}, *answer.get("parts", [])])
            result.call_id = answer.get("id", f"{answer['name']}-{turn - 1}-{index}")
            result.is_error = key == "error"
            yield result
        rest = [part for part in sent["parts"] if "functionResponse" not in part]
        if rest or not answers:
            role = {"model": "assistant", "user": "user"}[sent["role"]]
            yield _gemini_message(role, rest, turn)


def _gemini_message(role, parts, turn=0):
    """Older models have no call ids, and pair results by place. Thinking is shown with the
    signature of its reply, whichever part carries that."""
    text = "\n".join(p["text"] for p in parts if "text" in p and not p.get("thought"))
    inline = [p["inlineData"] for p in parts if "inlineData" in p]
    images = [f"data:{image['mimeType']};base64,{image['data']}" for image in inline]
    signature = next((p["thoughtSignature"] for p in parts if "thoughtSignature" in p), None)
    thinking = [(p["text"], signature) for p in parts if p.get("thought")]
    made = [p["functionCall"] for p in parts if "functionCall" in p]
    calls = [
        SentCall(call.get("id", f"{call['name']}-{turn}-{index}"), call["name"], call["args"])
        for index, call in enumerate(made)
    ]
    return Message(role, text, images, thinking, calls)
