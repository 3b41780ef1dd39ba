"""A Session takes prompts and publishes events. It is the one place where its parts are wired."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from msgspec import Struct

from omk.agent.events import Block, Event, MessageEnd
from omk.agent.queues import MessageQueues, QueuedMessage
from omk.agent.tool import Tool
from omk.ai.messages import Image, Text, UserMessage, text_of
from omk.api.agents import Remote
from omk.api.context import Context
from omk.api.events import (
    CustomEvent,
    Delivery,
    Input,
    InputSource,
    PromptReady,
    PromptTaken,
    QueueUpdate,
    SessionShutdown,
    SessionStart,
    SubagentStart,
    TakeOver,
)
from omk.api.ui import UI
from omk.config.providers import reload_models
from omk.config.settings.store import SettingsStore
from omk.errors import OmkError
from omk.runtime.agents.outside import OutsideAgent, OutsideProgram
from omk.runtime.agents.remote import RemoteTransport
from omk.runtime.agents.tree import AgentIdentity, AgentTree
from omk.runtime.context.compaction.compactor import Compactor
from omk.runtime.context.compaction.prune import Pruner
from omk.runtime.context.compaction.summary import Summariser
from omk.runtime.context.expansion import CommandExpander
from omk.runtime.context.meter import ContextMeter
from omk.runtime.context.prompt import PromptBuilder
from omk.runtime.context.request import RequestBuilder
from omk.runtime.context.rules import PathRules
from omk.runtime.context.skill_list import SkillList
from omk.runtime.context.skills import SkillTracker
from omk.runtime.conversation import Conversation
from omk.runtime.events import EventBus, Listener
from omk.runtime.extensions.commands import CommandRegistry
from omk.runtime.extensions.toolbox import Toolbox
from omk.runtime.models.caller import ModelCaller, Transport
from omk.runtime.models.chains import Chain
from omk.runtime.models.retry import Retries
from omk.runtime.models.route import Route
from omk.runtime.models.switch_notices import SwitchNotices
from omk.runtime.navigator import Navigator
from omk.runtime.run_lock import RunLock
from omk.runtime.runs.run import Run
from omk.runtime.runs.runner import Runner
from omk.runtime.runs.user_shell import UserShell
from omk.runtime.session_context import SessionContext
from omk.runtime.setup_record import record_setup
from omk.runtime.unused_setup import announce_once, review_setup
from omk.runtime.workspace import Workspace
from omk.sessions.tree import SessionTree
from omk.system.foreground import ForegroundCommands

if TYPE_CHECKING:
    from omk.runtime.panels.sidebar import Sidebar

Disposition = Literal["started", "queued", "handled"]
_CLOSING_SECONDS = 5


class AgentSpec(Struct, frozen=True, kw_only=True):
    """What makes a session a sub-agent."""

    identity: AgentIdentity
    parent: "Session"
    cwd: Path
    conversation: Conversation
    chain: Chain
    tools: Sequence[Tool]
    program: OutsideProgram | None
    """It answers in place of a model."""
    remote: Remote | None = None
    """It sends the requests, with keys of its own."""


class Session:
    """One conversation with a model, the user's or a sub-agent's. Use `create_session` for one."""

    def __init__(self, workspace: Workspace, spec: AgentSpec | None = None) -> None:
        self.workspace = workspace
        self.parent = parent = spec.parent if spec else None
        self.cwd = cwd = spec.cwd if spec else workspace.cwd
        self.conversation = conversation = spec.conversation if spec else workspace.conversation
        self.closed = False
        self._started = False
        settings, audience, project = workspace.settings, workspace.audience, workspace.project
        is_sub_agent = parent is not None
        remote = spec.remote if spec else None

        self.lock = lock = RunLock()
        self.ctx: Context = SessionContext(self)
        self.events = events = EventBus(
            workspace.extensions, workspace.secrets, lock.abort, self.ctx, is_sub_agent=is_sub_agent
        )
        events.subscribe(self._store)
        self.queues = queues = MessageQueues(
            lambda: settings.current.steering_mode,
            lambda: settings.current.follow_up_mode,
            self._report_queues,
        )
        self.agents: AgentTree = AgentTree(
            spec.identity if spec else None,
            parent.agents if parent else None,
            lock,
            self.close,
            settings,
            workspace.conversation,
        )

        self.route: Route = Route(
            workspace.models,
            settings,
            conversation,
            events,
            audience.ui,
            self.top.route if parent else None,
            needs_keys=remote is None,
        )
        skill_list = SkillList(project, settings, lambda: self.route.model)
        self.toolbox = toolbox = Toolbox(
            workspace.extensions,
            settings,
            conversation,
            cwd,
            lambda: self.route.model,
            spec.tools if spec else None,
            skill_list.tools,
            audience.attended,
        )
        self.commands = CommandRegistry(workspace.extensions, project, settings, audience)
        self._expander = CommandExpander(project, toolbox, events.emit, self.ctx)
        self.prompts = prompts = PromptBuilder(
            project,
            toolbox,
            skill_list,
            conversation,
            workspace.conversation,
            cwd,
            lambda: audience.can_answer and not is_sub_agent,
        )
        self.retries = Retries(settings, workspace.contacts, events, lock)
        transport: Transport = RemoteTransport(remote) if remote else workspace.client
        if spec and spec.program:
            transport = OutsideAgent(
                spec.program, self.ctx, spec.parent.ctx, lambda: prompts.instructions
            )
        self.caller = ModelCaller(
            transport,
            self.route.has_credentials,
            settings,
            workspace.secrets,
            workspace.budget,
            workspace.usage_limits,
            workspace.contacts,
            self.agents,
            self.retries,
            lock.abort,
        )

        self.skills = SkillTracker(project, conversation, toolbox, events)
        self.meter = ContextMeter(conversation, self.route, prompts, toolbox)
        new_summariser = partial(Summariser, self.caller, self.route, settings, conversation)
        self.compactor = Compactor(
            conversation,
            self.route,
            self.meter,
            Pruner(conversation, toolbox, workspace.secrets.text),
            new_summariser,
            self.skills,
            toolbox,
            settings,
            events,
            lock,
            audience.ui,
        )
        path_rules = PathRules(project, conversation, queues.notes, workspace.extensions)
        events.subscribe(path_rules.watch)

        self.foreground = ForegroundCommands()
        self.shell = UserShell(conversation, events, lock, self.ctx)
        self.requests = RequestBuilder(
            conversation, self.route, prompts, toolbox, settings, events, audience.ui
        )
        new_run = partial(
            Run,
            ctx=self.ctx,
            events=events,
            lock=lock,
            queues=queues,
            route=self.route,
            caller=self.caller,
            requests=self.requests,
            toolbox=toolbox,
            compactor=self.compactor,
            budget=workspace.budget,
            audience=audience,
        )
        self._runner = Runner(new_run, lock, events)
        lock.released.subscribe(self._run_queued)
        self.navigator = Navigator(
            conversation,
            lock,
            events,
            queues,
            self.route,
            self.shell,
            self.agents,
            new_summariser,
            toolbox,
            settings,
            audience.ui,
        )

        if spec:
            self.route.begin(spec.chain, spec.parent.route.requested_thinking)
        else:
            events.subscribe(self.skills.watch)
            events.subscribe(SwitchNotices(audience).watch)
            workspace.extensions.errors.subscribe(events.post)
            audience.asked.subscribe(lambda title: events.post(CustomEvent("user:question", title)))

    @cached_property
    def panels(self) -> "Sidebar":
        """Built when a front end first asks, so that it costs the others nothing."""
        from omk.runtime.panels.built_in import (
            ContextPanel,
            RoutePanel,
            RuntimePanel,
            SkillsPanel,
        )
        from omk.runtime.panels.sidebar import Sidebar

        workspace = self.workspace
        return Sidebar(
            RoutePanel(self.route, workspace.models),
            ContextPanel(self.meter, self.compactor, self.settings),
            SkillsPanel(workspace.project, self.skills, self.prompts, self.conversation),
            RuntimePanel(
                self.conversation,
                self.lock,
                self.compactor,
                self.shell,
                self.queues,
                self.toolbox,
                workspace.extensions,
                workspace.budget,
            ),
            workspace.extensions,
            self.events,
            [
                self.route.changed,
                self.toolbox.changed,
                self.agents.billed,
                self.settings.changed,
                workspace.project.changed,
            ],
        )

    @property
    def top(self) -> "Session":
        """The user's own session."""
        return self.parent.top if self.parent else self

    @property
    def tree(self) -> SessionTree:
        return self.conversation.tree

    @property
    def ui(self) -> UI:
        return self.workspace.audience.ui

    @property
    def settings(self) -> SettingsStore:
        return self.workspace.settings

    @property
    def running(self) -> bool:
        return self.lock.busy

    @property
    def settled(self) -> bool:
        """Unlike `not running`, it also waits for the handlers of `agent_settled`."""
        return self._runner.settled

    @property
    def last_run(self) -> Run | None:
        """The one that ended last. None if the last thing that was submitted has started none."""
        return self._runner.last

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Get every event. The run waits for an async listener. Returns the way to stop."""
        return self.events.subscribe(listener)

    async def load(self) -> None:
        """Settle the project's trust, and load its extensions and resources."""
        await self.workspace.project.load(self.ctx, self.events.emit)

    async def start(self) -> None:
        if not self._started:
            self._started = True
            await self._announce_start(SessionStart("startup"))

    async def review_setup(self, *, thorough: bool) -> list[str]:
        """What omk has found in the user's files and does not act on."""
        resources = self.workspace.project.resources
        return await review_setup(
            self.settings, resources, self.workspace.extensions, self.events.emit, thorough=thorough
        )

    async def start_as_sub_agent(self, instructions: str) -> None:
        """Let extensions refuse the agent or change its instructions. Raises OmkError."""
        self.route.require()
        event = SubagentStart(instructions)
        if isinstance(refusal := await self.events.emit(event), Block):
            raise OmkError(refusal.reason or f"An extension refused to start {self.agents.name}.")
        self.prompts.instructions = event.instructions

    async def reload(self) -> None:
        """Read settings, models, extensions and resources again. The conversation stays."""
        reload_models(self.workspace.models)  # a broken file stops this before anything is lost
        async with self.lock.hold():
            await self.agents.close_children()  # or they would run on without their guards
            await self.events.emit(SessionShutdown("reload"))
            await self.workspace.project.unload()
            try:
                await self.load()
                self.route.refresh()
            finally:
                await self._announce_start(SessionStart("reload"))

    async def submit(
        self,
        text: str,
        images: Sequence[Image] = (),
        deliver: Delivery | None = None,
        source: InputSource = "interactive",
        *,
        only_queue: bool = False,
    ) -> Disposition:
        """Take what a user typed, without waiting for the model. Raises OmkError to refuse it."""
        found = None if source in ("piped", "literal") else self.commands.match(text)
        if not (found and found[0].is_aside):
            self._begin_prompt()
        if found and found[0].run:
            if only_queue:
                raise OmkError(f"/{found[0].name} is a command and cannot be queued. Use prompt.")
            await found[0].run(found[1])
            return "handled"
        event = Input(text, list(images), source, deliver if self.running or only_queue else None)
        if await self.events.emit(event):
            return "handled"
        if not (event.text.strip() or event.images):
            raise OmkError("The message is empty.")
        self.commands.refuse_unknown(event.text, source)  # now, as an extension may have taken it
        if source == "literal":
            message = UserMessage([Text(event.text), *event.images])
        else:
            message = await self._expander.message_for(event.text, event.images)
        if not (self.running or only_queue):
            ready = PromptReady(event.text, text_of(message.content), event.images)
            decision = await self.events.emit(ready)
            if isinstance(decision, TakeOver):
                await self.events.emit(PromptTaken())
                await decision.run()
            if decision:
                return "handled"
        return await self.send(message, deliver, only_queue=only_queue)

    async def send(
        self, message: QueuedMessage, deliver: Delivery | None = None, *, only_queue: bool = False
    ) -> Disposition:
        if self.closed:
            raise OmkError("This session is closed.")
        if not (self.running or only_queue):
            self._begin([message])
            return "started"
        if deliver is None:
            raise OmkError(
                "Agent is already processing. Wait for it, or queue the message as "
                '"steer" or "followUp".'
            )
        queue = self.queues.steering if deliver == "steer" else self.queues.follow_up
        queue.add(message)
        await self.events.flush()
        return "queued"

    async def prompt(self, text: str, images: Sequence[Image] = ()) -> str:
        """Send a message and return the final answer. Raises OmkError if the run fails."""
        return await self.answer(self.submit(text, images))

    async def answer(self, sending: Awaitable[object]) -> str:
        """The final answer to what `sending` sets off. Empty if that starts no run."""
        return await self._runner.answer(sending)

    async def stream(self, text: str, images: Sequence[Image] = ()) -> AsyncIterator[Event]:
        """Send a message and yield its events. Closing the iterator early aborts the run."""
        events: asyncio.Queue[Event | None] = asyncio.Queue()

        async def work() -> None:
            await self.submit(text, images)
            await self.wait()

        unsubscribe = self.subscribe(events.put_nowait)
        task = asyncio.create_task(work())
        task.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while (event := await events.get()) is not None:
                yield event
            task.result()
        finally:
            unsubscribe()
            if not task.done():
                await self.abort()

    async def wait(self) -> None:
        """Until nothing more will happen by itself."""
        await self._runner.wait()

    async def abort(self) -> None:
        """Stop the run and wait for it to end. Queued messages stay queued."""
        self.lock.interrupt()
        await self.wait()

    async def send_queued_now(self) -> None:
        """Stop the run, and start another with all that is queued. Raises OmkError."""
        await self.abort()
        if self.queues and not self.closed:
            self.workspace.budget.require_price(self.route.require())  # or they stay queued
            self._begin_prompt()
            self._begin(self.queues.take_all())

    async def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        try:
            async with asyncio.timeout(_CLOSING_SECONDS):
                await asyncio.gather(self.abort(), self.shell.stop(), self.agents.close_children())
                if self._started:
                    await self.events.emit(SessionShutdown("quit"))
        except TimeoutError:
            self._runner.cancel()
        if not self.parent:
            await self.workspace.close()
        self.tree.close()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _announce_start(self, event: SessionStart) -> None:
        workspace = self.workspace
        workspace.extensions.started.set()
        await self.events.emit(event)
        await workspace.project.discover_more(self.events.emit)
        problems = [*workspace.project.problems(), *workspace.models.warnings()]
        if self.settings.current.routes:
            problems += self.route.chains().problems()
        for problem in problems:
            self.ui.notify(problem, "warning")
        if event.reason != "reload" and (limit := self.toolbox.remembered_limit()):
            self.ui.notify(limit)
        if workspace.audience.attended or workspace.audience.one_shot:
            announce_once(await self.review_setup(thorough=False), workspace.audience)

    def _begin_prompt(self) -> None:
        # One command line has one budget, however many prompts it gives.
        # Nor does a message give agents that are still at work a new one.
        if not (self.running or self.agents.working or self.workspace.audience.one_shot):
            self.workspace.begin_prompt()
            self._runner.last = None

    def _begin(self, prompts: list[QueuedMessage]) -> None:
        self.workspace.budget.require_price(self.route.require())
        self.route.record()
        if moved := record_setup(self.tree, self.cwd, self.toolbox.choice()):
            self.queues.notes.add(moved)
        self._runner.begin(prompts)

    def _run_queued(self) -> None:
        """Answer what was queued while a compaction or a move held the conversation."""
        if self.queues and self.route.model and not self.closed:
            self._begin(self.queues.steering.take() or self.queues.follow_up.take())

    def _report_queues(self) -> None:
        self.events.post(QueueUpdate(self.queues.steering.texts, self.queues.follow_up.texts))

    def _store(self, event: Event) -> None:
        if isinstance(event, MessageEnd):
            self.tree.append_message(event.message)
