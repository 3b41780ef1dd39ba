"""Puts a Session together from SessionOptions."""

import re
from pathlib import Path

from omk.agent.tool import Tool
from omk.api.context import Mode
from omk.api.tools import tool
from omk.api.ui import UI
from omk.config import paths
from omk.config.settings.guard_keys import misspelt_guards
from omk.errors import OmkError, UsageError
from omk.runtime.audience import Audience
from omk.runtime.extensions.flags import Flags
from omk.runtime.models.chains import Chain
from omk.runtime.options import SessionOptions
from omk.runtime.resuming import asked_session, open_store, require_session
from omk.runtime.session import Session
from omk.runtime.workspace import Workspace
from omk.sessions.entries import SessionInfo
from omk.sessions.store import SessionStore
from omk.sessions.tree import SessionTree
from omk.system.text import one_line


async def load_project(
    options: SessionOptions, ui: UI, mode: Mode, flags: Flags | None = None
) -> Session:
    """A session with its settings, extensions and resources, but no model or file yet."""
    if not options.cwd.is_dir():
        raise OmkError(f"The working folder {options.cwd} does not exist.")
    session = Session(
        Workspace(options, Audience(ui, mode, in_background=options.background), flags or Flags())
    )
    try:
        await session.load()
    except BaseException:
        await session.close()
        raise
    return session


async def assemble(session: Session, options: SessionOptions) -> Session:
    """Choose the tools, the conversation and the model. The session is then ready to start."""
    try:
        session.workspace.extensions.require_guards()
        # Unattended, omk must not spend money on a default that the user did not choose.
        unattended = options.background or not session.workspace.audience.attended
        await session.workspace.models.discover(
            x for r in session.settings.current.routes.values() for x in r
        )
        if unattended and (problems := _problems_that_stop(session)):
            raise OmkError("\n".join(problems))
        _choose_tools(session, options)
        asked = await _asked_chain(session, options)
        store = open_store(
            options,
            session.settings.current,
            session.workspace.secrets.json,
            lambda message: session.ui.notify(message, "warning"),
        )
        session.conversation.switch(store, _open_tree(store, options, session.ui))
        if options.name is not None:
            session.tree.append(SessionInfo(one_line(options.name)))
        scope = list(options.models or session.settings.current.enabled_models)
        await _ask_local_servers(session, scope, chosen=asked is not None)
        for warning in session.route.set_scope(scope):
            session.ui.notify(warning, "warning")
        if asked and session.route.is_derived(asked.name):
            asked = session.route.tier_of_session(options.route or options.model or "")
        session.route.choose(asked, options.thinking)
        if options.background:
            session.route.require()
        if unattended:
            for link in session.route.chain.links:
                session.workspace.budget.require_price(link.model)
    except BaseException:
        await session.close()
        raise
    requested = options.thinking or (asked.links[0].thinking if asked and not asked.name else None)
    if (model := session.route.model) and requested and requested != session.route.thinking:
        using = session.route.thinking
        session.ui.notify(
            f"{model.ref} has no thinking level {requested}; using {using}.", "warning"
        )
    return session


async def _ask_local_servers(session: Session, scope: list[str], *, chosen: bool) -> None:
    """Only those that the starting model or the scope may be on."""
    settings = session.settings.current
    parts = session.tree.last_model() or (settings.default_provider, settings.default_model)
    usual = None if chosen else "/".join(filter(None, parts))
    await session.workspace.models.discover([usual, *scope], configured=usual == "")


def _choose_tools(session: Session, options: SessionOptions) -> None:
    toolbox = session.toolbox
    for given in options.tools:
        toolbox.add(given if isinstance(given, Tool) else tool(given))
    if options.active_tools is not None:
        toolbox.choose_only(options.active_tools)
    if not options.builtin_tools:
        toolbox.drop_built_in()
    for name in options.exclude_tools:
        toolbox.exclude(name)
    for name in options.toolsets:
        toolbox.choose_toolset(name)
    for name in set(toolbox.configured_toolsets()) - toolbox.toolsets().keys():
        key = "with" if name in session.settings.current.toolsets else "withInteractive"
        known = ", ".join(toolbox.toolsets())
        session.ui.notify(
            f'The setting "{key}" names no toolset "{name}". There are: {known}.', "warning"
        )


def _problems_that_stop(session: Session) -> list[str]:
    settings = session.settings
    routes = session.route.chains().problems() if settings.current.routes else []
    # A limit that was mistyped must not become no limit.
    limits = [text for text in settings.warnings if re.search(r'"(budget|routes)\b', text)]
    guards = [*misspelt_guards(settings), *session.workspace.extensions.lost_guards]
    return [*settings.broken, *limits, *routes, *guards]


async def _asked_chain(session: Session, options: SessionOptions) -> Chain | None:
    if options.route:
        asked = session.route.chains().route(options.route)
    elif options.model or options.provider:
        asked = await session.route.find(options.model or "", options.provider)
    else:
        asked = None
    if options.api_key:
        providers = {link.model.provider for link in asked.links} if asked else set()
        if len(providers) != 1:
            raise UsageError("--api-key needs --model or --provider, to say whose key it is.")
        session.workspace.models.set_key(providers.pop(), options.api_key)
    if asked and asked.links[0].warning:
        session.ui.notify(asked.links[0].warning, "warning")
    return asked


def _open_tree(store: SessionStore, options: SessionOptions, ui: UI) -> SessionTree:
    if options.fork is not None:
        return store.fork_file(require_session(store, options.fork))
    path = asked_session(store, options)
    if path is None and options.continue_recent:
        ui.notify("There is no earlier session in this project, so this is a new one.", "warning")
    if path is None:
        return store.create(id=options.session_id)
    if (elsewhere := store.elsewhere(path)) is None:
        return store.open(path)
    if options.session_id is not None:
        return store.create(id=options.session_id)
    by_name = options.session and path == store.cwd / Path(options.session).expanduser()
    # A file of another project that the user has named, or put here, is meant to go on here.
    if (by_name or options.continue_recent) and not store.scope.checkout_of(elsewhere):
        return store.open(path)
    ui.notify(
        f"That session belongs to {paths.short_path(elsewhere)}, so this is a fork of it.",
        "warning",
    )
    return store.fork_file(path)
