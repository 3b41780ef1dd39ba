"""Turns any stored history into one that providers accept. The stored messages never change.

What a message becomes depends only on that message and the ones before it, so the start of a
request stays the same from turn to turn and the provider's prompt cache keeps matching.
"""

import base64
import copy
import re
import string
import zlib
from collections.abc import Iterable

from msgspec.structs import replace

from omk.ai.catalogue.declarations import RESPONSES_APIS
from omk.ai.messages import (
    AssistantMessage,
    BashExecutionMessage,
    BranchSummaryMessage,
    CompactionSummaryMessage,
    Content,
    CustomMessage,
    Image,
    Message,
    ModelMessage,
    ReplyContent,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from omk.ai.model import Model, wire_api
from omk.ai.tables import load_table

STAND_INS = load_table("stand_ins", dict[str, str])

# The tightest limits among the providers: Anthropic's for images, OpenAI's for ids.
MAX_IMAGES = 100
MAX_IMAGE_BASE64 = 5 * 1024 * 1024
_is_id = re.compile(r"[\w-]{1,40}", re.ASCII).fullmatch
_is_name = re.compile(r"[\w-]{1,64}", re.ASCII).fullmatch
_is_mistral_id = re.compile(r"[A-Za-z0-9]{9}").fullmatch
_is_responses_id = re.compile(r"[\w-]{1,64}(\|[\w-]{1,64})?", re.ASCII).fullmatch
_BASE64 = f"{string.ascii_letters}{string.digits}+/".encode()
_IMAGE_TYPE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF....WEBP)",
    re.DOTALL,
)


def as_model_messages(messages: Iterable[Message]) -> list[ModelMessage]:
    """The history in the three roles that providers know."""
    result: list[ModelMessage] = []
    for message in messages:
        if isinstance(message, (ToolResultMessage, AssistantMessage, UserMessage)):
            result.append(message)
        elif (content := _user_content(message)) is not None:
            result.append(UserMessage(content, timestamp=message.timestamp))
    return result


class HistoryBuilder:
    """The repaired history, built one stored message at a time.

    It starts and ends on the user's side, has no blank block, answers every tool call at once and
    in order, and holds only ids, signatures and images that the model takes.
    """

    def __init__(self, model: Model) -> None:
        self.messages: list[ModelMessage] = []
        """Up to the last reply. What is added later leaves them as they are."""
        self._model = model
        self._ids: set[str] = set()
        self._calls: list[tuple[str, ToolCall]] = []  # the last reply's, with their stored ids
        self._results: dict[str, list[ToolResultMessage]] = {}
        self._held: list[UserMessage] = []  # must wait until the calls are answered
        self._images: list[tuple[int, int]] = []  # the index of the message, and of the block
        self._accepts_id = _is_responses_id if wire_api(model) in RESPONSES_APIS else _is_id
        if model.api == "mistral-conversations" or (
            model.api == "litellm" and model.id.startswith("mistral/")
        ):
            self._accepts_id = _is_mistral_id

    def extend(self, messages: Iterable[Message]) -> None:
        for message in as_model_messages(messages):
            if isinstance(message, ToolResultMessage):
                self._results.setdefault(message.tool_call_id, []).append(message)
            elif isinstance(message, AssistantMessage):
                self._add_reply(message)
            else:
                self._held.append(message)

    def finished(self, keep_images: int | None) -> list[ModelMessage]:
        """The history so far. More can be added afterwards."""
        ended = copy.copy(self)
        ended.messages = list(self.messages)
        ended._images = list(self._images)
        ended._results = {id: list(results) for id, results in self._results.items()}
        ended._end_turn()
        ended._drop_old_images(MAX_IMAGES if keep_images is None else min(keep_images, MAX_IMAGES))
        return ended.messages

    def _add_reply(self, message: AssistantMessage) -> None:
        if message.failed:
            return
        model = self._model
        author = (message.model, message.provider, message.api)
        own = author == (model.id, model.provider, model.api)
        content = [kept for block in message.content if (kept := _replayed(block, own))]
        # Anthropic and OpenAI both refuse thinking that leads to nothing.
        while content and isinstance(content[-1], Thinking):
            content.pop()
        if not content:
            return
        self._end_turn()
        for index, block in enumerate(content):
            if isinstance(block, ToolCall):
                content[index] = call = self._call(block, own)
                self._calls.append((block.id, call))
        self.messages.append(
            message if content == message.content else replace(message, content=content)
        )

    def _end_turn(self) -> None:
        """Write what follows the last reply: its results, then the user's messages."""
        count = len(self.messages)
        for stored_id, call in self._calls:
            self.messages.append(self._answer(call, self._results.get(stored_id)))
        for message in self._held:
            blocks = [Text(text)] if isinstance(text := message.content, str) else text
            if content := self._content(blocks):
                self.messages.append(UserMessage(content, timestamp=message.timestamp))
        if len(self.messages) == count:
            self.messages.append(UserMessage([Text(STAND_INS["proceed"])], timestamp=0))
        self._calls = []
        self._results = {}
        self._held = []

    def _drop_old_images(self, keep: int) -> None:
        for number, index in self._images[: max(len(self._images) - keep, 0)]:
            content = list(self.messages[number].content)
            content[index] = Text(STAND_INS["image_dropped"])
            self.messages[number] = replace(self.messages[number], content=content)

    def _call(self, call: ToolCall, own: bool) -> ToolCall:
        call = call.as_sent()  # signatures and prompt caches cover the model's own words
        # The part after the bar names an item that only the model that made it knows.
        call_id = call.id if own else call.id.partition("|")[0]
        while not self._accepts_id(call_id) or call_id.partition("|")[0] in self._ids:
            seed = f"{call_id} {len(self._ids)}".encode(errors="replace")
            call_id = f"c{zlib.crc32(seed):08x}"
        self._ids.add(call_id.partition("|")[0])
        name = call.name
        if not _is_name(name):
            name = re.sub(r"[^\w-]", "_", name[:64], flags=re.ASCII) or "unnamed"
        if call_id == call.id and name is call.name and (own or not call.thought_signature):
            return call
        return ToolCall(call_id, name, call.arguments, call.thought_signature if own else None)

    def _answer(self, call: ToolCall, results: list[ToolResultMessage] | None) -> ToolResultMessage:
        if not results:
            content: list[Content] = [Text(STAND_INS["no_result"])]
            return ToolResultMessage(call.id, call.name, content, is_error=True, timestamp=0)
        stored = results.pop(0)
        content = self._content(stored.content) or [Text(STAND_INS["no_output"])]
        return ToolResultMessage(
            call.id, call.name, content, is_error=stored.is_error, timestamp=stored.timestamp
        )

    def _content(self, blocks: Iterable[Content]) -> list[Content]:
        content: list[Content] = []
        for block in blocks:
            if isinstance(block, Text):
                if text := _cleaned_text(block.text):
                    content.append(block if text is block.text else Text(text))
                continue
            kept = _image(block) if "image" in self._model.input else _UNSUPPORTED
            if isinstance(kept, Image):
                self._images.append((len(self.messages), len(content)))
            elif content[-1:] == [kept]:
                continue
            content.append(kept)
        return content


_UNSUPPORTED = Text(STAND_INS["image_unsupported"])


def _cleaned_text(text: str) -> str:
    """`text` without NULs, or "" if it is blank. Lone surrogates are left to the JSON encoder."""
    if "\0" in text:
        text = text.replace("\0", "")
    return "" if text.isspace() else text


def _replayed(block: ReplyContent, own: bool) -> ReplyContent | None:
    """A block as it goes back to a model. Signatures only hold for the model that made them."""
    if isinstance(block, ToolCall):
        return block
    if isinstance(block, Text):
        text = _cleaned_text(block.text)
        if text and text is block.text and (own or not block.text_signature):
            return block
    elif own and block.thinking_signature:
        return block
    else:
        text = "" if block.redacted else _cleaned_text(block.thinking)
        if own and text:
            return Thinking(text)
    return Text(text) if text else None


def _image(image: Image) -> Content:
    """The image under its real type, since providers check the one against the other."""
    try:
        found = _IMAGE_TYPE.match(base64.b64decode(image.data[:16], validate=True))
    except ValueError:
        found = None
    if not found or len(image.data) > MAX_IMAGE_BASE64 or not _is_base64(image.data):
        return Text(STAND_INS["image_invalid"])
    return Image(image.data, f"image/{found.lastgroup}")


def _is_base64(text: str) -> bool:
    """Several times quicker than decoding it, which matters since it is done for each request."""
    others = text.encode(errors="replace").translate(None, _BASE64)
    return others in (b"", b"=", b"==") and text.endswith(others.decode()) and not len(text) % 4


def _user_content(
    message: BashExecutionMessage | CustomMessage | BranchSummaryMessage | CompactionSummaryMessage,
) -> list[Content] | None:
    if isinstance(message, CustomMessage):
        return [Text(message.content)] if isinstance(message.content, str) else message.content
    if isinstance(message, BashExecutionMessage):
        return None if message.exclude_from_context else [Text(_shell_report(message))]
    template = STAND_INS["branch" if isinstance(message, BranchSummaryMessage) else "compaction"]
    return [Text(template.format(summary=message.summary))]


def _shell_report(run: BashExecutionMessage) -> str:
    lines = [STAND_INS["shell"].format(command=run.command)]
    if run.output.strip():
        longest = max(map(len, re.findall("`{3,}", run.output)), default=2)
        fence = "`" * (longest + 1)
        lines += [fence, run.output.rstrip("\n"), fence]
    else:
        lines.append(STAND_INS["no_output"])
    if run.cancelled:
        lines.append(STAND_INS["shell_cancelled"])
    elif run.exit_code:
        lines.append(STAND_INS["shell_failed"].format(code=run.exit_code))
    if run.truncated and run.full_output_path:
        lines.append(STAND_INS["shell_truncated"].format(path=run.full_output_path))
    return "\n".join(lines)
