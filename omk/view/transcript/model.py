"""The conversation as a list of items. Events and a stored branch reduce into it.

It knows no screen: `Viewport` and `Scrollback` read it. Between loads, items are only added at
the end, or just before a call that is still live, so the index of what has settled stays valid.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from omk.agent import events as loop
from omk.api import events
from omk.api.ui import Document, Level
from omk.sessions.context import message_of
from omk.system.text import one_line, printable
from omk.view.markdown.blocks import CODE_INDENT
from omk.view.text.convert import document_pieces
from omk.view.text.line import flatten
from omk.view.text.pieces import GAP, Piece, Styled, indented
from omk.view.text.rows import Run
from omk.view.transcript.agent_rows import AgentRows
from omk.view.transcript.builder import CORE_MESSAGES, ItemBuilder
from omk.view.transcript.calls import ToolCallItem
from omk.view.transcript.file_changes import ChangeLoader
from omk.view.transcript.items import (
    MARGIN,
    AnswerItem,
    CustomMessageItem,
    Item,
    NoticeItem,
    RenderContext,
    StaticItem,
    ThinkingItem,
)
from omk.view.transcript.lookups import LookupFolder
from omk.view.transcript.run_summary import RunClock, stored_runs

if TYPE_CHECKING:
    from omk.agent.tool import Effects
    from omk.ai.messages import ToolCall
    from omk.api.agents import Agent
    from omk.api.services.snapshots import Snapshots
    from omk.runtime.extensions.host import Renderers
    from omk.sessions.entries import Entry
    from omk.sessions.tree import SessionTree

_AMONG_LOOKUPS = (ToolCallItem, ThinkingItem)


class Transcript:
    """The items that show a session's current branch, and which of them are unfolded."""

    def __init__(
        self,
        cwd: Path,
        renderers: Callable[[], Renderers] | None = None,
        *,
        hide_thinking: bool = False,
    ) -> None:
        self.cwd = cwd
        self.renderers = renderers
        self._hide_thinking = hide_thinking
        self._code_indent = CODE_INDENT
        self.items: list[Item] = [StaticItem([])]
        """The first is the header."""
        self.loads = 0
        """Goes up when `items` is replaced."""
        self.tools_open = self.thinking_open = False
        self.on_change: Callable[[], None] = lambda: None
        self.arrivals = 0
        """Goes up when something is added or grows."""
        self._lookups = LookupFolder(lambda: self.items, self._insert)
        self._builder = ItemBuilder(self._add, self._lookups)
        self._changes: ChangeLoader | None = None
        self._clock: RunClock | None = None
        self._agents = AgentRows(self._add, self._arrived)
        self._recent: list[Item] = []  # notices since the last message, which a load keeps
        self._tree: SessionTree | None = None

    @property
    def context(self) -> RenderContext:
        return RenderContext(
            self.cwd,
            self.renderers,
            self._hide_thinking,
            self._code_indent,
            self._changes,
            self._tree.path if self._tree else None,
        )

    def connect(
        self, effects_of: Callable[[ToolCall], Effects], snapshots: Callable[[], Snapshots | None]
    ) -> None:
        """From now on, fold lookups, show what commands changed, and sum up each run."""
        self._lookups.effects_of = effects_of
        self._changes = ChangeLoader(snapshots, lambda: self.on_change())
        self._clock = RunClock()

    def disconnect(self) -> None:
        if self._changes:
            self._changes.stop()

    def for_agent(self, cwd: Path) -> Transcript:
        """An empty transcript that draws a sub-agent's conversation as this one draws its own."""
        page = Transcript(cwd, self.renderers, hide_thinking=self._hide_thinking)
        page._code_indent = self._code_indent
        page._lookups.effects_of = self._lookups.effects_of
        return page

    def follow(self, agent: Agent) -> None:
        self._agents.follow(agent)

    def pieces(self, index: int) -> list[Piece]:
        return self.items[index].pieces(self.context)

    def spaced(self, index: int) -> bool:
        """Whether an empty row comes before an item."""
        item = self.items[index]
        if item.hidden:
            return False
        for before in map(self.items.__getitem__, range(index - 1, -1, -1)):
            if not before.hidden:
                return not (item.group and item.group == before.group)
        return False

    def load(self, tree: SessionTree) -> None:
        """Show a tree's branch. If it is already shown, the items and their folds are kept."""
        builder = self._builder
        branch = tree.branch()
        by_entry = list(map(message_of, branch))
        messages = [m for m in by_entry if m is not None]
        last = next((m for m in reversed(messages) if isinstance(m, CORE_MESSAGES)), None)
        same_messages = len(messages) == builder.message_count and last is builder.last_message
        if tree is self._tree and same_messages:
            self._redraw(ToolCallItem, CustomMessageItem)
            return
        self._tree = tree
        self.items = self.items[:1]
        self._agents.forget()
        summaries = dict(stored_runs(branch)) if self._clock else {}
        both = ((message, summaries.get(index)) for index, message in enumerate(by_entry))
        builder.rebuild(part for pair in both for part in pair if part is not None)
        self.items += [*self._recent, *builder.running_shells]
        if messages:
            self._recent = []
        self.loads += 1
        self.on_change()

    def replay(self, branch: Sequence[Entry], *, running: bool) -> None:
        """Fill an empty transcript with a conversation whose further events will be applied."""
        self._builder.rebuild(filter(None, map(message_of, branch)), running=running)

    def notice(self, text: str, level: Level = "info") -> None:
        self._post(NoticeItem(text, level))

    def show(self, title: str, document: Document) -> None:
        heading = [Styled(((one_line(title), "bold accent"),)), GAP] if title else []
        self._post(StaticItem(indented(heading + document_pieces(document), MARGIN * bool(title))))

    def set_header(self, lines: Sequence[Sequence[Run]]) -> None:
        self.items[0] = StaticItem([Styled(tuple(flatten(line))) for line in lines])
        self.on_change()

    def toggle_tools(self) -> bool:
        """Open or fold everything but thinking. Whether it is now open."""
        self.tools_open = not self.tools_open
        for item in self.items:
            if not isinstance(item, ThinkingItem):
                item.set_open(self.tools_open)
        self.on_change()
        return self.tools_open

    def toggle_thinking(self) -> bool:
        self.thinking_open = not self.thinking_open
        for item in self.items:
            if isinstance(item, ThinkingItem):
                item.set_open(self.thinking_open)
        self.on_change()
        return self.thinking_open

    def set_hide_thinking(self, hide: bool) -> None:
        self._hide_thinking = hide
        self._redraw(ThinkingItem)

    def set_code_indent(self, indent: str) -> None:
        indent = printable(indent).replace("\n", " ").expandtabs(4)
        if indent != self._code_indent:
            self._code_indent = indent
            self._redraw(AnswerItem)

    def apply(self, event: loop.Event) -> None:
        shown = self._builder.apply(event)
        if type(event) is not loop.MessageUpdate:
            if _outdates_notices(event):
                self._recent = []
            self._agents.apply(event, self._builder.call_with)
            if self._clock and self._tree and (summary := self._clock.apply(event, self._tree)):
                self._add(summary)
        if shown:
            self._arrived()

    def _arrived(self) -> None:
        self.arrivals += 1
        self.on_change()

    def _add(self, item: Item) -> None:
        if not (item.removed or isinstance(item, _AMONG_LOOKUPS)):
            self._lookups.end()
        self._insert(len(self.items), item)

    def _insert(self, index: int, item: Item) -> None:
        if item.open or self.thinking_open or self.tools_open:
            item.set_open(self.thinking_open if isinstance(item, ThinkingItem) else self.tools_open)
        self.items.insert(index, item)

    def _post(self, item: Item) -> None:
        self._add(item)
        self._recent.append(item)
        self._arrived()

    def _redraw(self, *kinds: type[Item]) -> None:
        for item in self.items:
            if isinstance(item, kinds):
                item.changed()
        self.on_change()


def _outdates_notices(event: loop.Event) -> bool:
    if isinstance(event, events.CompactionEnd):
        return event.result is not None
    return isinstance(event, loop.MessageEnd | events.SessionShutdown | events.SessionBeforeTree)
