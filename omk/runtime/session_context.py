"""Gives extensions the part of a Session that `omk.api.Context` promises, and no more."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from omk.agent.abort import AbortSignal
from omk.agent.calls import ToolBatch
from omk.agent.events import Block
from omk.agent.tool import Tool, ToolResult
from omk.ai.messages import (
    AssistantMessage,
    CustomMessage,
    Image,
    Message,
    Text,
    ToolCall,
    UserMessage,
)
from omk.ai.model import THINKING_LEVELS, Model, ThinkingLevel
from omk.api.agents import Agent, CostCap, Remote
from omk.api.command import Command
from omk.api.context import ContextUsage, Mode, PromptUsage, ShellResult
from omk.api.events import CompactionResult, CustomEvent, Delivery, ShellStart
from omk.api.ui import UI
from omk.config.packages.parts import PackagePart
from omk.config.resources.source import Kind
from omk.config.settings.definitions import Settings
from omk.config.state import state_dir
from omk.errors import OmkError
from omk.runtime.agents.tree import AgentIdentity
from omk.runtime.models.failover import Patience
from omk.runtime.runs.command_run import CommandRun
from omk.sessions.entries import CustomEntry, Label, UsageEntry
from omk.sessions.tree import SessionTree
from omk.system.foreground import ForegroundCommands
from omk.system.wire import decode, encode

if TYPE_CHECKING:
    from omk.runtime.session import Session
    from omk.system.secrets.redactor import Redactor

T = TypeVar("T")


class SessionContext:
    """The `ctx` of one session. Each call passes straight on to one of the session's parts."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self.cwd: Path = session.cwd
        self._workspace = session.workspace

    @cached_property
    def _command_run(self) -> CommandRun:
        session = self._session
        return CommandRun(session.lock, session.events, self._workspace.budget, self.ui)

    @property
    def mode(self) -> Mode:
        return self._workspace.audience.mode

    @property
    def attended(self) -> bool:
        return self._workspace.audience.attended

    @property
    def one_shot(self) -> bool:
        return self._workspace.audience.one_shot

    @property
    def ui(self) -> UI:
        return self._session.ui

    @property
    def project_root(self) -> Path:
        return self._session.settings.paths.root

    def package_parts(self, kind: Kind) -> list[PackagePart]:
        return self._session.workspace.packages.parts(kind)

    @property
    def config_folders(self) -> Sequence[Path]:
        return self._session.settings.trusted_folders

    @property
    def trusted(self) -> bool:
        return self._workspace.settings.trusted

    @property
    def settings(self) -> Settings:
        return self._session.settings.current

    @property
    def session(self) -> SessionTree:
        return self._session.tree

    @property
    def model(self) -> Model | None:
        return self._session.route.model

    @property
    def thinking(self) -> ThinkingLevel:
        return self._session.route.thinking

    @property
    def running(self) -> bool:
        return self._session.running

    @property
    def queued(self) -> int:
        return len(self._session.queues)

    @property
    def route(self) -> str | None:
        return self._session.route.chain.name

    @cached_property
    def agent(self) -> Agent | None:
        if self._session.parent is None:
            return None
        from omk.runtime.sub_agent import SubAgent

        return SubAgent(self._session)

    async def spawn(
        self,
        name: str,
        *,
        model: str | None = None,
        instructions: str = "",
        active_tools: Sequence[str] | None = None,
        tools: Sequence[Tool | Callable[..., Any]] = (),
        cwd: Path | None = None,
        resume: str | None = None,
        read_only: bool = False,
        cap: CostCap | None = None,
        remote: Remote | None = None,
    ) -> Agent:
        from omk.runtime.sub_agent import open_sub_agent

        return await open_sub_agent(
            self._session,
            AgentIdentity(name, read_only, cap),
            model=model,
            instructions=instructions,
            active_tools=active_tools,
            tools=tools,
            cwd=cwd,
            resume=resume,
            remote=remote,
        )

    async def require_model_approval(self, model: str) -> None:
        from omk.runtime.sub_agent import require_destination

        await require_destination(self._session, model)

    async def call_tool(self, tool: str | Tool, arguments: dict[str, Any]) -> ToolResult:
        session = self._session
        name = tool if isinstance(tool, str) else tool.name
        tools = session.toolbox.active() if isinstance(tool, str) else {name: tool}
        # An abort signal of its own: the caller's cancellation is what stops this call.
        batch = ToolBatch(tools, session.events.emit, AbortSignal(), self)
        with self.foreground.must_finish():
            return await batch.nested(ToolCall(f"nested_{os.urandom(8).hex()}", name, arguments))

    async def list_files(self, folder: Path, limit: int) -> list[Path]:
        from omk.tools.files.access import list_files

        return await list_files(folder, limit)

    async def read_text(self, path: Path) -> str:
        from omk.tools.files.access import read_text

        return await read_text(path)

    async def edit_files(
        self, changes: Mapping[Path, tuple[str, str]], *, dry: bool = False
    ) -> ToolResult:
        from omk.tools.files.changeset import edit_files

        return await edit_files(self, changes, dry=dry)

    async def shell_argv(
        self, command: str, *, read_only: bool = False, cwd: Path | None = None
    ) -> list[str]:
        from omk.tools.shell.runner import shell_argv

        event = ShellStart(command, read_only, cwd=cwd)
        if isinstance(refusal := await self._session.events.emit(event), Block):
            raise OmkError(refusal.reason or "An extension blocked the command.")
        if read_only and not event.wrapper:
            raise OmkError("A read-only command needs the sandbox, which is not available.")
        wrapper = event.wrapper or event.fallback_wrapper
        return [*event.outer_wrapper, *wrapper, *shell_argv(event.command, self.settings)]

    async def run_shell(
        self,
        command: str,
        *,
        timeout: float | None,
        cwd: Path | None = None,
        read_only: bool = False,
        on_output: Callable[[str], Awaitable[None]] | None = None,
    ) -> ShellResult:
        from omk.tools.shell.runner import CommandOutput, run_shell

        argv = await self.shell_argv(command, read_only=read_only, cwd=cwd)
        folder = cwd or self.cwd
        return await run_shell(
            argv,
            folder,
            self.settings,
            on_output=on_output,
            timeout=timeout,
            output=CommandOutput(self),
        )

    async def complete(
        self,
        messages: Sequence[Message],
        *,
        system: str = "",
        model: str | None = None,
        max_tokens: int | None = None,
    ) -> AssistantMessage:
        route, caller = self._session.route, self._session.caller
        if model is None:
            route.require()
        chain = await route.find(model) if model else route.chain
        # The next model of the route, but no waiting: retries belong to the run.
        failover = caller.failover(lambda: chain, Patience.NONE)
        return await caller.complete(failover, system, messages, max_tokens, self._bill)

    def _bill(self, reply: AssistantMessage) -> None:
        if reply.usage.context_tokens and not self._session.parent:  # a sub-agent's is billed
            self.session.append(UsageEntry("extension", reply.provider, reply.model, reply.usage))

    def add_secret(self, secret: str) -> None:
        self.redactor.add(secret)

    def mask(self, text: T) -> T:
        return self.redactor.data(text)

    def unmask(self, text: str, path: Path) -> str:
        from omk.system.secrets.restore import restore

        path = self.cwd / path
        before = path.read_text("utf-8", "replace") if path.is_file() else ""
        return restore(self.redactor, path, before, text)

    @property
    def redactor(self) -> "Redactor":
        return self._workspace.secrets.redactor

    @property
    def foreground(self) -> ForegroundCommands:
        return self._session.foreground

    def key_variables(self) -> list[str]:
        keys = self._workspace.models.secrets()
        variables = (*os.environ.items(), *self.settings.variables.items())
        return [name for name, value in variables if any(key in value for key in keys)]

    def outputs_dir(self) -> Path:
        return self._workspace.conversation.tree.outputs.folder()

    def spent(self) -> PromptUsage:
        return self._workspace.budget.spent()

    def state_dir(self, name: str, *, create: bool = True) -> Path:
        trusted = self.project_root in self.config_folders
        return state_dir(self._workspace.cwd, name, create=create, trusted=trusted)

    def store(self, custom_type: str, data: Any = None) -> str:
        # Through JSON, so that it reads the same now as after a restart.
        return self.session.append(CustomEntry(custom_type, decode(encode(data)))).id

    def stored(self, custom_type: str) -> list[Any]:
        own = (entry for entry in self.session.branch() if isinstance(entry, CustomEntry))
        return [decode(encode(entry.data)) for entry in own if entry.custom_type == custom_type]

    def set_label(self, entry_id: str, label: str | None) -> None:
        if self.session.get(entry_id) is None:
            raise ValueError(f"this session has no entry {entry_id!r}")
        self.session.append(Label(entry_id, label))

    async def set_name(self, name: str) -> None:
        await self._session.navigator.rename(name)

    async def send(
        self,
        message: str | CustomMessage,
        *,
        images: Sequence[Image] = (),
        deliver: Delivery = "steer",
    ) -> None:
        sent = UserMessage([Text(message), *images]) if isinstance(message, str) else message
        await self._session.send(sent, deliver)

    async def note(self, message: CustomMessage) -> None:
        if self.running and not self._command_run.active:  # a request will come
            self._session.queues.notes.add(message)
        else:
            await self._session.events.add_message(message)

    async def publish(self, name: str, data: Any = None) -> None:
        if ":" not in name:
            raise ValueError(f'a signal is named "prefix:name", not "{name}"')
        await self._session.events.emit(CustomEvent(name, data))

    def abort(self) -> None:
        self._session.lock.interrupt()

    def shutdown(self) -> None:
        self._workspace.ending.quit.set()

    def set_exit_code(self, code: int) -> None:
        self._workspace.ending.exit_code = code

    def set_answer(self, text: str, *, is_result: bool = False) -> None:
        self._workspace.ending.answer = text
        self._workspace.ending.answer_is_result = is_result

    def note_refusal(self, what: str) -> None:
        self._workspace.ending.refusals.append(what)

    def take_refusals(self) -> list[str]:
        ending = self._workspace.ending
        taken, ending.refusals = ending.refusals, []
        return taken

    async def occupy(
        self, doing: str, job: Callable[[], Awaitable[T]], *, prompt: str | None = None
    ) -> T:
        return await self._command_run.run(doing, job, prompt)

    async def wait(self) -> None:
        await self._session.wait()

    def usage(self) -> ContextUsage | None:
        return self._session.meter.usage()

    def system_prompt(self) -> str:
        return self._session.prompts.build().text

    def commands(self) -> list[Command]:
        return self._session.commands.all()

    def skill_text(self, name: str) -> str | None:
        resources = self._workspace.project.resources
        command = f"skill:{name}"
        if resources.command(command) is None:
            return None
        return resources.expand(f"/{command}", self.session.header.id)

    def models(self) -> list[Model]:
        return list(self._workspace.models.available())

    async def find_model(self, pattern: str, *, needs_key: bool = True) -> Model:
        route = self._session.route
        chain = await route.find(pattern)
        return route.require_first(chain) if needs_key else chain.links[0].model

    async def set_model(self, pattern: str) -> None:
        await self._session.route.select_pattern(pattern)

    async def set_thinking(self, level: ThinkingLevel) -> None:
        if level not in THINKING_LEVELS:
            raise ValueError(f"the thinking levels are {', '.join(THINKING_LEVELS)}")
        await self._session.route.set_thinking(level)

    def tools(self) -> list[Tool]:
        return self._session.toolbox.all()

    def active_tools(self) -> list[str]:
        return [tool.name for tool in self._session.toolbox.visible()]

    def set_active_tools(self, names: Sequence[str]) -> None:
        self._session.toolbox.set_active(names)

    def set_toolset(self, name: str, on: bool = True) -> None:
        self._session.toolbox.set_toolset(name, on)

    async def compact(self, instructions: str | None = None) -> CompactionResult:
        return await self._session.compactor.compact(instructions)

    async def new_session(self) -> bool:
        return bool(await self._session.navigator.new())

    async def switch_session(self, path: Path) -> bool:
        return bool(await self._session.navigator.resume(Path(path)))

    async def fork(self, entry_id: str) -> bool:
        return bool(await self._session.navigator.fork(entry_id))

    async def navigate(self, entry_id: str | None, *, exact: bool = False) -> bool:
        return bool(await self._session.navigator.move(entry_id, exact=exact, source="extension"))

    async def reload(self) -> None:
        await self._session.top.reload()
