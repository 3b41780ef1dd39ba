"""omk on a cluster's worker: a session with no prompts, which serves one client over its pipes."""

import asyncio
import hashlib
import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from omk.agent.tool import Tool
from omk.ai.catalogue import patterns
from omk.ai.deltas import Delta
from omk.ai.messages import Message
from omk.ai.model import Model
from omk.ai.reply import Reply
from omk.ai.request import ProviderError, Request
from omk.api.agents import ReplyPart
from omk.api.events import AgentSettled
from omk.api.services.worker_host import WorkerHost
from omk.api.ui import UI
from omk.api.worker import WorkerLaunch
from omk.config.paths import data_dir
from omk.errors import OmkError
from omk.runtime.agents.tree import AgentIdentity
from omk.runtime.assembly import load_project
from omk.runtime.context import environment
from omk.runtime.conversation import Conversation
from omk.runtime.models.chains import Chain
from omk.runtime.options import SessionOptions
from omk.runtime.session import AgentSpec, Session
from omk.system.git import Git
from omk.system.locks import FileLock

# Hooks, MCP servers and the rest do their work where the conversation is.
_EXTENSIONS = (
    *("cluster", "checkpoints", "copies", "permissions", "plugins"),
    *("jobs", "lsp", "ast_grep", "hashline", "screenshot"),
)
_PART_SECONDS = 0.05
_MAX_LINE_BYTES = 1 << 31
_LOCK_SECONDS = 30


class AgentTools:
    """A sub-agent's session in which no model runs. `omk.api.worker.ToolRunner` describes it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.ctx = session.ctx
        self._messages: Sequence[Message] = ()

    def follow(self, messages: Sequence[Message], model: Model | None) -> None:
        self._session.route.model = model
        known = len(self._messages)
        if messages[:known] != self._messages:  # it has been compacted
            known = 0
            self._session.tree.move(None)
        for message in messages[known:]:
            self._session.tree.append_message(message)
        self._messages = messages

    async def settle(self) -> None:
        await self._session.events.emit(AgentSettled(False))

    async def close(self) -> None:
        await self.settle()
        await self._session.agents.close()


class Runtime:
    """The session's side of a worker. `omk.api.worker.WorkerRuntime` describes it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._workspace = session.workspace
        self.ctx = session.ctx

    async def stream(self, request: Request, on_part: Callable[[ReplyPart], None]) -> None:
        model = await self._own_model(request.model)
        reply = Reply(model)
        waiting: list[Delta] = []
        timer: asyncio.TimerHandle | None = None

        def report(*, finished: bool = False) -> None:
            nonlocal waiting, timer
            if timer:
                timer.cancel()
            on_part(ReplyPart(waiting, reply.message.usage, reply.message if finished else None))
            waiting = []
            timer = None

        async def on_delta(delta: Delta) -> None:
            nonlocal timer
            waiting.append(delta)
            timer = timer or asyncio.get_running_loop().call_later(_PART_SECONDS, report)

        answered = False
        try:
            await self._workspace.client.stream(replace(request, model=model), reply, on_delta)
            answered = True
        finally:
            report(finished=answered)

    def tool(self, name: str, toolset: str | None) -> Tool | None:
        toolbox = self._session.toolbox
        if toolset and toolset in toolbox.toolsets():
            toolbox.set_toolset(toolset)
        tools = toolbox.search_tools() | toolbox.active()
        alternates = {x.alternate.name: x.alternate for x in tools.values() if x.alternate}
        return (alternates | tools).get(name)

    def tool_runner(self, name: str, cwd: Path, *, read_only: bool) -> AgentTools:
        self._workspace.secrets.watch(cwd)
        spec = AgentSpec(
            identity=AgentIdentity(name, read_only, None),
            parent=self._session,
            cwd=cwd,
            conversation=Conversation.unsaved(cwd),
            chain=Chain(None, []),
            tools=list(self._session.toolbox.active().values()),
            program=None,
        )
        return AgentTools(Session(self._workspace, spec))

    def describe(self, cwd: Path) -> str:
        return environment.describe(cwd)

    async def _own_model(self, asked: Model) -> Model:
        """Only this machine says where its key goes. The client's prices and limits hold."""
        models = self._workspace.models
        try:
            own = models.find(asked.provider, asked.id)
            own = own or (await patterns.look_up(models, asked.id, asked.provider)).model
        except OmkError as error:
            raise ProviderError("auth", str(error)) from None
        if own.ref != asked.ref:
            raise ProviderError("auth", f"There is no model {asked.ref}. Add it to models.json.")
        if problem := models.explain_missing_key(own):
            raise ProviderError("auth", problem)
        compat = asked.compat if own.api == asked.api else own.compat
        return replace(asked, api=own.api, base_url=own.base_url, compat=compat)


async def _project_folder(launch: WorkerLaunch) -> Path:
    """The client's own, if this machine sees it: copies then get its installed dependencies."""
    root = Path(launch.root)
    if os.path.isdir(root) and root.stat().st_ino == launch.inode:  # noqa: PTH112 (never raises)
        return root
    folder = data_dir().resolve() / "cluster" / hashlib.sha256(bytes(root)).hexdigest()[:12]
    (folder / root.name / launch.below).mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    lock = await FileLock.acquire(folder / ".lock", _LOCK_SECONDS)  # workers may share a machine
    try:
        await Git(folder / root.name, isolated=True).output("init", "-q")
    finally:
        if lock:
            lock.release()
    return folder / root.name


async def _open_session(launch: WorkerLaunch) -> Session:
    root = await _project_folder(launch)
    # A rule may name a file by the project's full path.
    theirs, ours = (json.dumps(str(x))[1:-1] for x in (launch.root, root))
    settings = json.dumps(launch.settings).replace(theirs, ours)
    options = SessionOptions(
        cwd=root / launch.below,
        trust=launch.trusted,
        quiet=True,
        settings=json.loads(settings),
        bundled=_EXTENSIONS,
        no_skills=True,
        no_prompts=True,
        no_themes=True,
        no_context_files=True,
    )
    return await load_project(options, UI(), "library")


async def _serve(input: int, output: int) -> None:
    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader(_MAX_LINE_BYTES)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(input))
    writer, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(output, "w"))
    if not (first := await reader.readline()):
        return
    launch = msgspec.convert(json.loads(first), WorkerLaunch)
    session = await _open_session(launch)
    try:
        session.workspace.extensions.require_guards()
        loaded = {extension.name for extension in session.workspace.extensions.loaded}
        if missing := [name for name in launch.command_guards if name not in loaded]:
            raise OmkError(
                f"Your commands pass through the extension {missing[0]}, which it does not have. "
                "Install that there, since -e does not reach a worker."
            )
        if (host := session.workspace.extensions.service(WorkerHost)) is None:
            raise OmkError("The cluster extension did not load. `omk doctor` says why.")
        await session.start()
        await host.serve(Runtime(session), reader.readline, writer.write)
    finally:
        await session.close()


def main() -> None:
    # What an extension prints or a program reads must not get into the protocol.
    input, output = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    try:
        asyncio.run(_serve(input, output))
    except OmkError as error:
        sys.exit(" ".join(str(error).split()))


if __name__ == "__main__":
    main()
