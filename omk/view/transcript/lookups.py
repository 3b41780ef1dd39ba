"""Folds consecutive reads and searches into one row."""

import os
from bisect import insort
from collections.abc import Callable
from pathlib import Path

from omk.agent.tool import Effects
from omk.ai.messages import ToolCall
from omk.system.patterns import lazy_pattern
from omk.system.text import one_line
from omk.view.text.line import joined
from omk.view.text.pieces import Piece, indented
from omk.view.text.rows import Run
from omk.view.transcript import tool_views
from omk.view.transcript.calls import ToolCallItem
from omk.view.transcript.fold_line import FoldLine
from omk.view.transcript.items import Item, RenderContext, ThinkingItem
from omk.view.transcript.links import link_style, resolved

_LOOKUP_COMMAND = lazy_pattern(
    r"\s*(?:cd \S+ && )?(?:(cat|head|tail|nl)|rg|[ef]?grep|find|ls|git (?:grep|ls-files))(?: |$)"
)
_MAX_COMMAND_LENGTH = 400
_MAX_NAMED = 40
_MAX_NAME_LENGTH = 40


class LookupsItem(Item):
    """The row that stands for some reads and searches. Unfolded, their own rows follow it.

    Only a call that has succeeded is folded away, and only if it is not the only one.
    """

    group = "work"
    foldable = True
    removed = True

    def __init__(self) -> None:
        self.live = True  # until something else follows, more calls may join
        self._calls: list[ToolCallItem] = []
        self._places: dict[ToolCallItem, int] = {}
        self._is_read: dict[ToolCallItem, bool] = {}  # filled in when drawn, since it asks the disk
        self._names: dict[ToolCallItem, Run] = {}

    def expect(self, call: ToolCallItem) -> None:
        """Calls are listed in this order, whichever ends first."""
        self._places[call] = len(self._places)

    def take(self, call: ToolCallItem) -> None:
        insort(self._calls, call, key=self._places.__getitem__)
        call.folded_into = self
        self.removed = len(self._calls) < 2
        self.changed()

    def take_thought(self, thought: Item) -> None:
        thought.folded_into = self

    def set_open(self, opened: bool) -> None:
        super().set_open(opened)
        if not opened:
            for call in self._calls:
                call.set_open(False)

    def draw(self, context: RenderContext) -> list[Piece]:
        known = self._is_read
        known |= {call: _is_read(call, context.cwd) for call in self._calls if call not in known}
        reads = sum(known.values())
        searches = len(self._calls) - reads
        counts = [f"{reads:,} read{'' if reads == 1 else 's'}"] if reads else []
        if searches:
            counts.append(f"{searches:,} search{'' if searches == 1 else 'es'}")
        name = "look" if reads and searches else "read" if reads else "find"
        named = self._calls[:_MAX_NAMED]
        self._names |= {call: _name(call, context.cwd) for call in named if call not in self._names}
        names = dict.fromkeys(self._names[call] for call in named)
        subject = joined(([run] for run in names), ", ")
        if len(self._calls) > _MAX_NAMED:
            subject.append((", …", "dim"))
        status = ((", ".join(counts), "dim"),)
        head = FoldLine((name, "toolTitle"), tuple(subject), status, self.open, True, wraps=False)
        return indented([head], 0, "on:toolSuccessBg")

    def text(self, context: RenderContext) -> str:
        return ""  # a search finds the calls themselves


class LookupFolder:
    """Decides which calls of a transcript belong together.

    `insert` puts a new item at an index of the list that `items` gives.
    """

    def __init__(
        self, items: Callable[[], list[Item]], insert: Callable[[int, Item], None]
    ) -> None:
        self.effects_of: Callable[[ToolCall], Effects] | None = None
        """Without it, nothing is known to be a lookup."""
        self._items = items
        self._insert = insert
        self._current: LookupsItem | None = None
        self._last: ToolCallItem | None = None
        self._running: dict[ToolCallItem, LookupsItem] = {}
        self._known: dict[tuple[object, ...], bool] = {}

    def add(self, item: ToolCallItem, call: ToolCall) -> None:
        """For each call of a reply, in order, once its arguments are complete."""
        if not self._is_lookup(call):
            self.end()
            return
        items = self._items()
        index = len(items) - 1
        while items[index] is not item:
            index -= 1
        before = index - 1
        while before and (items[before].removed or isinstance(items[before], ThinkingItem)):
            before -= 1
        if self._current and items[before] is self._last:
            for thought in items[before + 1 : index]:
                self._current.take_thought(thought)
        else:
            self.end()
            self._current = LookupsItem()
            self._insert(index, self._current)
        self._current.expect(item)
        self._last = item
        self._running[item] = self._current
        item.only_looks = True

    def answered(self, item: ToolCallItem) -> None:
        row = self._running.pop(item, None)
        if row is None:
            return
        # A patch declares only the files that it reads, and has each change judged later.
        succeeded = item.phase == "done" and not item.failed
        if succeeded and item.result and not tool_views.patch_of(item.result):
            row.take(item)
        if row is not self._current and row not in self._running.values():
            row.finish()

    def end(self) -> None:
        """Something other than a lookup follows."""
        if self._current and self._current not in self._running.values():
            self._current.finish()
        self._current = self._last = None

    def abandon(self) -> None:
        """The calls that are still running will get no result."""
        for row in self._running.values():
            row.finish()
        self._running = {}
        self._known = {}
        self.end()

    def _is_lookup(self, call: ToolCall) -> bool:
        """Finding a call's effects asks the disk, and a resumed session has thousands of calls.

        So those that differ only in their path or their numbers share one answer.
        """
        if self.effects_of is None:
            return False
        words = (
            (name, value if isinstance(value, str | bool) and name != "path" else None)
            for name, value in call.arguments.items()
        )
        key = (call.name, *words)
        if key not in self._known:
            effects = self.effects_of(call)
            if effects == Effects():  # as for invalid arguments, which say nothing of other calls
                return False
            self._known[key] = _only_looks(effects)
        return self._known[key]


def _only_looks(effects: Effects) -> bool:
    if effects.writes or effects.urls:
        return False
    if not effects.commands:
        return bool(effects.reads)
    command = effects.commands[-1]
    if len(command) > _MAX_COMMAND_LENGTH or not _LOOKUP_COMMAND.match(command):
        return False
    from omk.system.shell.code import ShellCode

    return ShellCode(effects.commands, Path()).only_looks


def _is_read(call: ToolCallItem, cwd: Path) -> bool:
    """Whether it gave a file's text, as opposed to matches or names."""
    arguments = call.arguments
    if isinstance(command := arguments.get("command"), str):
        found = _LOOKUP_COMMAND.match(command)
        return bool(found and found[1])
    path = arguments.get("path")
    if not isinstance(path, str) or "pattern" in arguments or "query" in arguments:
        return False
    return not os.path.isdir(resolved(path, cwd))  # noqa: PTH112


def _name(call: ToolCallItem, cwd: Path) -> Run:
    text = tool_views.subject_text(call.name, call.arguments) or call.name
    if text == call.arguments.get("path"):
        return one_line(Path(text).name or text), f"text {link_style(resolved(text, cwd))}"
    cut = "…" if len(text) > _MAX_NAME_LENGTH else ""
    return one_line(text[:_MAX_NAME_LENGTH]) + cut, "muted"
