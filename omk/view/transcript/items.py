"""What a transcript is made of. An item turns into pieces when it is first seen, not before."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from omk.ai.messages import CustomMessage, Image, UserMessage, text_of
from omk.api.extension import Rendered
from omk.api.ui import Document, Level
from omk.system.patterns import lazy_pattern
from omk.system.text import one_line, plural
from omk.view.markdown.blocks import Markdown
from omk.view.text.convert import document_pieces, line_pieces
from omk.view.text.pieces import Piece, Styled, indented, listing, marked
from omk.view.text.rows import Run, Runs
from omk.view.transcript.fold_line import FoldLine, more_lines

if TYPE_CHECKING:
    from omk.api.agents import Agent
    from omk.runtime.extensions.host import Renderers
    from omk.view.transcript.file_changes import ChangeLoader
    from omk.view.transcript.links import SavedAgent

MARGIN = 2
BRACKET: Runs = (("  │ ", "borderMuted"),)
"""The margin of what belongs to the line above."""
_PROMPT_LINES = 12
_PROMPT_CHARACTERS = 3000
_CUSTOM_MESSAGE_LINES = 8
_SKILL = lazy_pattern(r'<skill name="([^"\n]*)" location="[^\n]*\n.*?\n</skill>\s*', re.DOTALL)
_LEVELS: dict[Level, tuple[Run, str]] = {
    "info": (("· ", "dim"), "muted"),
    "warning": (("! ", "bold warning"), "warning"),
    "error": (("✗ ", "bold error"), "error"),
}


@dataclass
class RenderContext:
    """What the drawing of every item depends on."""

    cwd: Path
    renderers: Callable[[], Renderers] | None
    hide_thinking: bool
    code_indent: str
    changes: ChangeLoader | None = None
    session_file: Path | None = None


class Item:
    """The base class of a transcript's parts. It caches their pieces, and draws nothing itself."""

    group: ClassVar[str] = ""
    """Items of one group follow each other without an empty row between them."""
    live = False
    """It is still streaming or running."""
    foldable = False
    open = False
    removed = False
    """It is not shown, but keeps its index."""
    folded_into: Item | None = None
    """The row that stands for it while neither is unfolded."""
    _pieces: list[Piece] | None = None

    @property
    def hidden(self) -> bool:
        row = self.folded_into
        return self.removed or (row is not None and not (row.removed or row.open or self.open))

    @property
    def loading(self) -> bool:
        """Drawing it has asked for something that will change it shortly."""
        return False

    @property
    def agent(self) -> Agent | SavedAgent | None:
        """The sub-agent that it shows."""
        return None

    def pieces(self, context: RenderContext) -> list[Piece]:
        if self.hidden:
            return []
        if self._pieces is None:
            self._pieces = self.draw(context)
        return self._pieces

    def folds_at(self, piece: int, row: int) -> bool:
        """Whether a click there folds or unfolds it.

        Once it is open only the first line does, so that the rest can be clicked into.
        """
        return self.foldable and ((piece, row) == (0, 0) or (piece >= 0 and not self.open))

    def draw(self, context: RenderContext) -> list[Piece]:
        return []

    def changed(self) -> None:
        self._pieces = None

    def set_open(self, opened: bool) -> None:
        if self.foldable and self.open != opened:
            self.open = opened
            self.changed()

    def finish(self) -> None:
        self.live = False
        self.changed()

    def settled(self, context: RenderContext) -> int:
        """How many of the pieces can no longer change."""
        count = 0 if self.live else len(self.pieces(context))
        return 0 if self.loading else count

    def title(self, context: RenderContext) -> str:
        """For a search: the text that shows while the item is folded."""
        return ""

    def text(self, context: RenderContext) -> str:
        """For a search: the full text. It avoids layout, so it may differ from what is drawn."""
        return "\n".join(piece.text for piece in self.pieces(context))


class StaticItem(Item):
    """An item whose pieces never change, such as the header."""

    def __init__(self, pieces: list[Piece]) -> None:
        self.removed = not pieces
        self._fixed = pieces

    def draw(self, context: RenderContext) -> list[Piece]:
        return self._fixed


class NoticeItem(Item):
    """A notice, warning or error from omk."""

    group = "notice"

    def __init__(self, message: str, level: Level) -> None:
        self.message = message
        self.level = level

    def draw(self, context: RenderContext) -> list[Piece]:
        mark, style = _LEVELS.get(self.level, _LEVELS["info"])
        return marked(listing(self.message.strip("\n").split("\n"), style), mark)


class PromptItem(Item):
    """A message from the user. A long one is folded."""

    def __init__(self, message: UserMessage) -> None:
        self._blocks = [] if isinstance(message.content, str) else message.content
        text = self._text = text_of(message.content).strip("\n")
        self.foldable = (
            len(text) > _PROMPT_CHARACTERS
            or text.count("\n") > _PROMPT_LINES
            or _SKILL.match(text) is not None
        )

    def draw(self, context: RenderContext) -> list[Piece]:
        shown = self._text if self.open else self.title(context)
        pieces = listing(shown.split("\n"), "userMessageText") if shown else []
        if shown != self._text and not _SKILL.match(self._text):
            pieces.append(more_lines(self._text.count("\n", len(shown))))
        if images := sum(isinstance(block, Image) for block in self._blocks):
            pieces.append(Styled(((f"[{plural(images, 'image')}]", "dim"),)))
        return marked(pieces, ("› ", "bold accent"), "on:userMessageBg")

    def title(self, context: RenderContext) -> str:
        if not self.foldable:
            return self._text
        if skill := _SKILL.match(self._text):
            return f"/skill:{skill[1]} {self._text[skill.end() :]}".rstrip()
        return "\n".join(self._text[:_PROMPT_CHARACTERS].split("\n")[:_PROMPT_LINES])

    def text(self, context: RenderContext) -> str:
        return self._text


class AnswerItem(Item):
    """One block of the model's text."""

    _style: ClassVar[str] = "text"
    _margin: ClassVar[Runs] = ((" " * MARGIN, ""),)

    def __init__(self, text: str) -> None:
        self._parts = [text]
        self._markdown: Markdown | None = None
        self._code_indent: str | None = None
        self.removed = _is_blank(text)

    @property
    def source(self) -> str:
        if len(self._parts) > 1:
            self._parts = ["".join(self._parts)]
        return self._parts[0]

    def append(self, text: str) -> None:
        self._parts.append(text)
        self._pieces = None
        if self.removed:
            self.removed = _is_blank(text)
        if self._markdown:
            self._markdown.append(text)

    def replace(self, text: str) -> None:
        if text != self.source:
            self._parts = [text]
            self._markdown = None
            self.removed = _is_blank(text)
            self.changed()

    def draw(self, context: RenderContext) -> list[Piece]:
        return self._parsed(context).pieces()

    def settled(self, context: RenderContext) -> int:
        return self._parsed(context).settled() if self.live else len(self.pieces(context))

    def text(self, context: RenderContext) -> str:
        return self.source

    def _parsed(self, context: RenderContext) -> Markdown:
        if self._markdown is None or self._code_indent != context.code_indent:
            self._code_indent = context.code_indent
            self._markdown = Markdown(self.source, self._style, self._margin, context.code_indent)
        return self._markdown if self.live else self._markdown.finish()


class ThinkingItem(AnswerItem):
    """One block of the model's thinking."""

    group = "work"
    foldable = True
    _style = "italic thinkingText"
    _margin = BRACKET

    def draw(self, context: RenderContext) -> list[Piece]:
        name = "thinking", "italic dim"
        if self.open:
            return [FoldLine(name, opened=True, more=True), *super().draw(context)]
        return [FoldLine(name, ((self._preview(context), "italic dim"),), more=True)]

    def settled(self, context: RenderContext) -> int:
        if not self.live:
            return len(self.pieces(context))
        return 1 + self._parsed(context).settled() if self.open and not self.removed else 0

    def _preview(self, context: RenderContext) -> str:
        """The first line or, while it grows, the newest."""
        if context.hide_thinking:
            return ""
        text = self.source.strip()
        line = text.rpartition("\n")[2] if self.live else text[:400].partition("\n")[0]
        return one_line(line[:400].replace("**", ""))


class SummaryItem(Item):
    """The summary that replaces a compacted part of the conversation, or a branch that was left."""

    foldable = True

    def __init__(self, name: str, about: str, summary: str) -> None:
        self._name = name
        self._about = about
        self._summary = summary

    def draw(self, context: RenderContext) -> list[Piece]:
        name = self._name, "bold customMessageLabel"
        head = FoldLine(name, ((self._about, "muted"),), opened=self.open, more=True)
        body = _card_markdown(self._summary) if self.open else []
        return _on_card([head, *indented(body, MARGIN)])

    def title(self, context: RenderContext) -> str:
        return f"{self._name} {self._about}"

    def text(self, context: RenderContext) -> str:
        return self._summary


class CustomMessageItem(Item):
    """A message from omk or an extension."""

    foldable = True

    def __init__(self, message: CustomMessage) -> None:
        self._message = message

    def draw(self, context: RenderContext) -> list[Piece]:
        message = self._message
        renderer = (
            context.renderers().messages.get(message.custom_type) if context.renderers else None
        )
        drawn, problem = call_renderer(renderer, message, self.open)
        if drawn is not None:
            return indented(drawn, MARGIN)
        lines = text_of(message.content).strip().split("\n")
        hidden = max(len(lines) - _CUSTOM_MESSAGE_LINES, 0)
        body = _card_markdown("\n".join(lines if self.open else lines[:_CUSTOM_MESSAGE_LINES]))
        if hidden and not self.open:
            body.append(more_lines(hidden))
        name = one_line(message.custom_type).removeprefix("omk."), "bold customMessageLabel"
        head = FoldLine(name, opened=self.open, more=hidden > 0)
        return _on_card([head, *indented(problem + body, MARGIN)])

    def title(self, context: RenderContext) -> str:
        return super().text(context)

    def text(self, context: RenderContext) -> str:
        return text_of(self._message.content)


def call_renderer(
    renderer: Callable[..., Rendered] | None, *arguments: object
) -> tuple[list[Piece] | None, list[Piece]]:
    """What an extension draws, if anything, and a report if it failed."""
    try:
        drawn = renderer(*arguments) if renderer else None
        if drawn is None:
            return None, []
        if isinstance(drawn, Document):
            return document_pieces(drawn), []
        return line_pieces([drawn] if isinstance(drawn, str) else drawn), []
    except (Exception, SystemExit) as error:
        return None, listing([f"An extension's renderer failed: {error!r}"], "error")


def _is_blank(text: str) -> bool:
    return not text or text.isspace()


def _card_markdown(text: str) -> list[Piece]:
    return Markdown(text, "customMessageText").finish().pieces()


def _on_card(pieces: list[Piece]) -> list[Piece]:
    return indented(pieces, 0, "on:customMessageBg")
