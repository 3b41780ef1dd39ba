"""Moves the conversation: to another session, or to another point of this one's tree."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from omk.agent.abort import Aborted
from omk.agent.events import Block, Event
from omk.agent.queues import MessageQueues
from omk.ai.messages import UserMessage, text_of
from omk.api.events import (
    InputSource,
    SessionBeforeFork,
    SessionBeforeSwitch,
    SessionBeforeTree,
    SessionInfoChanged,
    SessionShutdown,
    SessionStart,
    SessionTreeEvent,
    SessionTreeReady,
)
from omk.api.ui import UI
from omk.config.settings.store import SettingsStore
from omk.errors import OmkError
from omk.runtime.agents.tree import AgentTree
from omk.runtime.context.compaction.carry import CarriedFacts
from omk.runtime.context.compaction.summary import NewSummariser
from omk.runtime.conversation import Conversation
from omk.runtime.events import EventBus
from omk.runtime.extensions.toolbox import Toolbox
from omk.runtime.models.route import Route
from omk.runtime.run_lock import RunLock
from omk.runtime.runs.user_shell import UserShell
from omk.sessions.context import message_of
from omk.sessions.entries import (
    BranchSummary,
    CustomEntry,
    CustomMessageEntry,
    Entry,
    Label,
    MessageEntry,
    SessionInfo,
)
from omk.sessions.tree import POSITION, SessionTree
from omk.system.text import one_line

_FILE_LIST_CHARS = 2000


class Moved(Struct, frozen=True):
    """The outcome of a move. It is false if an extension or an abort cancelled it."""

    done: bool
    text: str | None = None
    """The message that was stepped back over, for the editor."""

    def __bool__(self) -> bool:
        return self.done


class Navigator:
    """The moves behind /new, /resume, /fork and /tree. Each ends the current run first."""

    def __init__(
        self,
        conversation: Conversation,
        lock: RunLock,
        events: EventBus,
        queues: MessageQueues,
        route: Route,
        shell: UserShell,
        agents: AgentTree,
        new_summariser: NewSummariser,
        toolbox: Toolbox,
        settings: SettingsStore,
        ui: UI,
    ) -> None:
        self._conversation = conversation
        self._lock = lock
        self._events = events
        self._queues = queues
        self._route = route
        self._shell = shell
        self._agents = agents
        self._new_summariser = new_summariser
        self._toolbox = toolbox
        self._settings = settings
        self._ui = ui

    async def new(self, parent: Path | None = None) -> Moved:
        store = self._conversation.store
        return await self._switch(
            "new", SessionBeforeSwitch("new"), lambda: store.create(parent=parent)
        )

    async def resume(self, path: Path) -> Moved:
        store = self._conversation.store
        if not (store.cwd / path).is_file():
            raise OmkError(f"There is no session at {path}.")
        opener = store.fork_file if store.elsewhere(store.cwd / path) else store.open
        return await self._switch(
            "resume", SessionBeforeSwitch("resume", path), lambda: opener(path)
        )

    async def may_leave_for(self, path: Path) -> bool:
        """Whether extensions let omk quit, to go on with that session in its own checkout."""
        return await self._allowed(SessionBeforeSwitch("resume", path))

    async def fork(self, entry_id: str) -> Moved:
        """A new session that ends before this user message."""
        entry = self._conversation.tree.get(entry_id)
        if not (isinstance(entry, MessageEntry) and isinstance(entry.message, UserMessage)):
            raise OmkError("Invalid entry ID for forking")
        asked = SessionBeforeFork(entry_id, "before")
        moved = await self._switch("fork", asked, lambda: self._copy(entry.parent_id))
        return Moved(True, entry.message.as_typed) if moved else moved

    async def clone(self) -> Moved:
        tree = self._conversation.tree
        if tree.leaf_id is None:
            raise OmkError("Cannot clone session: no current entry selected")
        asked = SessionBeforeFork(tree.leaf_id, "at")
        return await self._switch("fork", asked, lambda: self._copy(tree.leaf_id))

    async def rename(self, name: str) -> None:
        """An empty name clears it."""
        tree = self._conversation.tree
        tree.append(SessionInfo(one_line(name)))
        await self._events.emit(SessionInfoChanged(tree.name))

    async def move(
        self,
        entry_id: str | None,
        *,
        exact: bool = False,
        summarize: bool = False,
        instructions: str | None = None,
        label: str | None = None,
        source: InputSource = "interactive",
    ) -> Moved:
        """Go on from an entry; from before it if it is the user's message, unless `exact`."""
        async with self._lock.hold():
            tree, old = self._conversation.tree, self._conversation.tree.leaf_id
            target = tree.get(entry_id)
            if target is None and entry_id is not None:
                raise OmkError(f"This session has no entry {entry_id!r}.")
            text = None if exact else _prompt_in(target)
            leaf = target.parent_id if target and text is not None else entry_id
            event = SessionBeforeTree(
                entry_id, leaf, old, summarize, source, instructions, label=label
            )
            if not await self._allowed(event):
                return Moved(False)
            try:
                summary = await self._summary(event) if summarize else None
            except Aborted:
                return Moved(False)
            if not await self._allowed(SessionTreeReady(leaf)):
                return Moved(False)
            tree.move(leaf)
            # A file reopens at its last line, so a move must leave one to outlast a crash.
            mark = tree.append(summary or CustomEntry(POSITION))
            if event.label and (labelled := mark.id if summary else entry_id):
                tree.append(Label(labelled, event.label))
            await self._events.emit(SessionTreeEvent(leaf, old, source))
            return Moved(True, text)

    async def _summary(self, event: SessionBeforeTree) -> BranchSummary | None:
        tree = self._conversation.tree
        if event.summary:
            return BranchSummary(event.old_leaf_id, event.summary, from_hook=True)
        shared = {entry.id for entry in tree.branch_to(event.new_leaf_id)}
        left = [m for e in tree.branch() if e.id not in shared and (m := message_of(e))]
        if not left:
            return None
        reserve = self._settings.current.branch_summary.reserve_tokens
        writer = self._new_summariser(reserve, event.instructions)
        async with self._lock.abort.scope():
            text = await writer.summarise(left)
        files = CarriedFacts()
        files.add(left, 0, self._toolbox.effects_of, self._conversation.store.cwd)
        files.requests = []
        text += files.appendix(_FILE_LIST_CHARS)
        return BranchSummary(
            event.old_leaf_id, text, msgspec.to_builtins(files), usage=writer.usage
        )

    def _copy(self, leaf: str | None) -> SessionTree:
        return self._conversation.store.copy_branch(self._conversation.tree, leaf)

    async def _switch(
        self,
        reason: Literal["new", "resume", "fork"],
        asked: Event,
        make: Callable[[], SessionTree],
    ) -> Moved:
        if not await self._allowed(asked):
            return Moved(False)
        async with self._lock.hold():
            await self._shell.stop()
            tree = make()
            await self._agents.close_children()
            await self._events.emit(SessionShutdown(reason))
            previous = self._conversation.tree.path
            self._queues.take_back()
            self._queues.notes.clear()
            self._conversation.switch(self._conversation.store, tree)
            if reason == "resume":
                await self._route.restore()
            await self._events.emit(SessionStart(reason, previous))
        return Moved(True)

    async def _allowed(self, event: Event) -> bool:
        decision = await self._events.emit(event)
        if isinstance(decision, Block) and decision.reason:
            self._ui.notify(decision.reason, "warning")
        return decision is None


def _prompt_in(entry: Entry | None) -> str | None:
    if isinstance(entry, MessageEntry) and isinstance(entry.message, UserMessage):
        return entry.message.as_typed
    return text_of(entry.content) if isinstance(entry, CustomMessageEntry) else None
