"""What omk itself carries past a summary, because a model cannot be trusted to remember it."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import field

from omk.agent.tool import Effects
from omk.ai.messages import (
    AssistantMessage,
    Message,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    text_of,
)
from omk.runtime.context.skills import INVOKED_SKILL
from omk.system.patterns import lazy_pattern
from omk.system.wire import Record
from omk.system.wording import abridged

_APPENDIX = lazy_pattern(r"\n\n<(user-requests|skills-in-use|read-files|modified-files)>\n")
_MAX_REQUESTS = 20


class CarriedFacts(Record):
    """The files, requests and skills of summarised messages. It is a summary's `details`."""

    read_files: list[str] = field(default_factory=lambda: [])  # noqa: PIE807 (always written)
    modified_files: list[str] = field(default_factory=lambda: [])  # noqa: PIE807
    requests: list[str] = []
    skills: dict[str, str] = {}

    @classmethod
    def from_details(cls, details: Any) -> "CarriedFacts":
        try:
            return msgspec.convert(details, cls)
        except msgspec.ValidationError:  # an extension's own shape
            return cls()

    def add(
        self,
        messages: Iterable[Message],
        chars: int,
        effects_of: Callable[[ToolCall], Effects],
        cwd: Path,
    ) -> None:
        """Note the files and the user's requests. The requests are held to `chars`."""
        read, modified = set(self.read_files), set(self.modified_files)
        for message in messages:
            if isinstance(message, UserMessage):
                text = text_of(message.content)
                if skill := INVOKED_SKILL.match(text):
                    text = f"/skill:{skill[1]} {text[skill.end() :]}"
                self.requests.append(text.strip())
            if isinstance(message, ToolResultMessage) and isinstance(message.details, dict):
                files = message.details.get("files")  # of a change to several at once
                if "patch" in message.details and isinstance(files, list):
                    modified.update(map(str, files))
            if isinstance(message, AssistantMessage):
                for effects in map(effects_of, message.tool_calls):
                    modified.update(_shown(x, cwd) for x in effects.writes)
                    read.update(_shown(x, cwd) for x in effects.reads if not os.path.isdir(x))  # noqa: PTH112
        self.read_files, self.modified_files = sorted(read - modified), sorted(modified)
        self.requests = _first_and_newest([clip(r, chars // 2) for r in self.requests if r], chars)

    def appendix(self, chars: int) -> str:
        """Follows the summary. Each list of files is held to `chars`."""
        parts = {
            "user-requests": "\n---\n".join(self.requests),
            "skills-in-use": "\n".join(f"{name}: {path}" for name, path in self.skills.items()),
            "read-files": _listed(self.read_files, chars),
            "modified-files": _listed(self.modified_files, chars),
        }
        return "".join(f"\n\n<{tag}>\n{text}\n</{tag}>" for tag, text in parts.items() if text)


def _shown(path: Path, cwd: Path) -> str:
    return str(path.relative_to(cwd) if path.is_relative_to(cwd) else path)


def without_appendix(summary: str) -> str:
    return _APPENDIX.split(summary, maxsplit=1)[0]


def clip(text: str, chars: int) -> str:
    """The start and the end of `text`, which is where instructions and errors tend to be."""
    if len(text) <= chars:
        return text
    side = max(1, (chars - 40) // 2)
    return f"{text[:side]}\n[{len(text) - 2 * side} characters left out]\n{text[-side:]}"


def _first_and_newest(requests: Sequence[str], chars: int) -> list[str]:
    newest: list[str] = []
    left = chars - sum(map(len, requests[:1]))
    for request in reversed(requests[1:][-_MAX_REQUESTS:]):
        left -= len(request)
        if left < 0:
            break
        newest.insert(0, request)
    return [*requests[:1], *newest]


def _listed(files: Sequence[str], chars: int) -> str:
    for count, path in enumerate(files):
        chars -= len(path) + 1
        if chars < 0:
            return "\n".join(abridged(files, count, str))
    return "\n".join(files)
