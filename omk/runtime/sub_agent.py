"""Opens a sub-agent: a Session in its parent's workspace, with a conversation of its own."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from omk.agent.tool import Tool
from omk.ai.catalogue.patterns import ModelSelection
from omk.ai.messages import Text, UserMessage
from omk.ai.model import Model
from omk.api.agents import Agent, Remote
from omk.api.tools import tool
from omk.errors import OmkError
from omk.runtime.agents.outside import OutsideProgram
from omk.runtime.agents.tree import AgentIdentity
from omk.runtime.context import environment
from omk.runtime.conversation import Conversation
from omk.runtime.events import Listener
from omk.runtime.models.chains import Chain
from omk.runtime.session import AgentSpec, Session
from omk.sessions.outputs import outputs_of, sub_agent_file
from omk.sessions.store import SessionStore
from omk.sessions.tree import SessionTree


class SubAgent:
    """A sub-agent's session, as `omk.api.Agent` shows it to extensions."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.name = session.agents.name
        self.cwd = session.cwd
        self.read_only = session.agents.read_only

    @property
    def id(self) -> str:
        return self.session.header.id

    @property
    def parent(self) -> Agent | None:
        assert self._session.parent is not None
        return self._session.parent.ctx.agent

    @property
    def session(self) -> SessionTree:
        return self._session.tree

    @property
    def model(self) -> Model:
        assert self._session.route.model is not None
        return self._session.route.model

    @property
    def running(self) -> bool:
        return self._session.running

    @property
    def cost(self) -> float:
        return self._session.agents.cost

    @property
    def unpriced(self) -> int:
        return self._session.agents.unpriced

    async def run(self, prompt: str) -> str:
        # Not `Session.prompt`: a model's text must never be taken for a command or a template.
        return await self._session.answer(self._session.send(UserMessage([Text(prompt)])))

    async def steer(self, text: str) -> bool:
        if not self.running:
            return False
        await self._session.send(UserMessage([Text(text)]), "steer")
        return True

    def abort(self) -> None:
        self._session.lock.interrupt()

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        return self._session.subscribe(listener)

    async def close(self) -> None:
        await self._session.agents.close()


async def open_sub_agent(
    parent: Session,
    identity: AgentIdentity,
    *,
    model: str | None,
    instructions: str,
    active_tools: Sequence[str] | None,
    tools: Sequence[Tool | Callable[..., Any]],
    cwd: Path | None,
    resume: str | None,
    remote: Remote | None,
) -> Agent:
    workspace = parent.workspace
    parent.agents.admit_child(workspace.budget)
    if program := _program_named(parent, model):
        if tools or active_tools is not None:
            raise OmkError(f"{model} is a program with tools of its own. It cannot be given omk's.")
        if remote:
            raise OmkError(f"{model} is a program on this machine. It cannot run on a worker.")
        chain = Chain(None, [ModelSelection(program.model)])
        active_tools = ()
    else:
        chain = await parent.route.find(model) if model else parent.route.chain
    folder = parent.cwd / (cwd or ".")
    if not folder.is_dir():
        raise OmkError(f"The working folder {folder} does not exist.")
    workspace.secrets.watch(folder)
    own_tools = [given if isinstance(given, Tool) else tool(given) for given in tools]
    inherited = _inherited_tools(parent, active_tools)
    spec = AgentSpec(
        identity=identity,
        parent=parent,
        cwd=folder,
        chain=chain,
        tools=[*(remote.tools(inherited) if remote else inherited), *own_tools],
        conversation=_open_conversation(workspace.conversation, folder, resume),
        program=program,
        remote=remote,
    )
    session = Session(workspace, spec)
    try:
        await session.start_as_sub_agent(instructions)
    except BaseException:
        await session.agents.close()
        raise
    assert session.ctx.agent is not None
    if remote:
        if remote.environment:
            environment.keep_note(session.tree, folder, remote.environment)
        remote.serve(session.ctx.agent)
    return session.ctx.agent


async def require_destination(session: Session, model: str) -> None:
    """Raises OmkError unless the user lets a task of this session's go to `model`."""
    if program := _program_named(session, model):
        chosen = program.model
        provider = f"{chosen.provider}/{chosen.id.partition('/')[0]}"
    elif (chain := await session.route.find(model)).name is None:
        chosen = chain.links[0].model
        provider = chosen.provider
    else:
        return  # a route, which the user made or which stays with their providers
    links = [*session.route.chain.links, *session.top.route.chain.links]
    in_use = {link.model.provider for link in links}
    try:
        await session.workspace.destinations.require(provider, chosen.ref, in_use)
    except OmkError:
        if not session.ui.interactive:
            session.ctx.note_refusal(f"a task for {chosen.ref}")
        raise


def _program_named(session: Session, model: str | None) -> OutsideProgram | None:
    offered = session.workspace.extensions.merged(lambda offer: offer.outside_agents)
    return OutsideProgram.named(model, offered)


def _inherited_tools(parent: Session, names: Sequence[str] | None) -> list[Tool]:
    """Never more than the parent has, except that whoever may read may also search."""
    allowed = parent.toolbox.active()
    if names is None:
        return list(allowed.values())
    if "read" in allowed:
        allowed |= parent.top.toolbox.search_tools()
    return [allowed[name] for name in dict.fromkeys(names) if name in allowed]


def _open_conversation(top: Conversation, cwd: Path, resume: str | None) -> Conversation:
    """Beside the user's session file, so that it is deleted with it and listed nowhere."""
    path = top.tree.path
    folder = outputs_of(path) if path else cwd
    store = SessionStore(cwd, folder, folder, path is not None, top.store.redact, top.store.warn)
    if not resume:
        return Conversation(store, store.create())
    saved = sub_agent_file(path, resume) if path else None
    if saved is None:
        raise OmkError(f'This session has no saved sub-agent "{resume}". Start a new one.')
    return Conversation(store, store.open(saved))
