"""omk as a library."""

from collections.abc import Callable, Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

from omk.agent.tool import Tool
from omk.ai.model import THINKING_LEVELS, ThinkingLevel
from omk.api.ui import UI
from omk.config import paths
from omk.runtime.assembly import assemble, load_project
from omk.runtime.options import SessionOptions
from omk.runtime.resuming import moved_to_its_checkout
from omk.runtime.session import Session


class Opening:
    """Await it for a session that you close yourself, or use it in `async with`."""

    def __init__(self, options: SessionOptions, ui: UI) -> None:
        self._options, self._ui = options, ui

    def __await__(self) -> Generator[Any, None, Session]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Session:
        options = moved_to_its_checkout(self._options) or self._options
        self._session = await load_project(options, self._ui, "library")
        await assemble(self._session, options)
        await self._session.start()
        return self._session

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()


def create_session(
    *,
    cwd: str | Path = ".",
    model: str | None = None,
    thinking: ThinkingLevel | None = None,
    api_key: str | None = None,
    tools: Sequence[Tool | Callable[..., Any]] = (),
    active_tools: Sequence[str] | None = None,
    toolsets: Sequence[str] = (),
    extensions: Sequence[str | Path | Callable[..., Any]] = (),
    skills: Sequence[str | Path] = (),
    prompts: Sequence[str | Path] = (),
    discover: bool = True,
    system_prompt: str | None = None,
    settings: Mapping[str, Any] | None = None,
    trust: bool | None = None,
    persist: bool = True,
    session: str | Path | None = None,
    session_dir: str | Path | None = None,
    continue_recent: bool = False,
    name: str | None = None,
    ui: UI | None = None,
) -> Opening:
    """A started session, set up as `omk` would be in `cwd`. See docs/embedding.md."""
    if thinking is not None and thinking not in THINKING_LEVELS:
        raise ValueError(f"thinking must be one of {', '.join(THINKING_LEVELS)}")
    options = SessionOptions(
        cwd=paths.absolute(cwd),
        model=model,
        thinking=thinking,
        api_key=api_key,
        tools=tools,
        active_tools=active_tools,
        toolsets=toolsets,
        extensions=extensions,
        skills=skills,
        prompts=prompts,
        no_extensions=not discover,
        no_skills=not discover,
        no_prompts=not discover,
        no_context_files=not discover,
        system_prompt=system_prompt,
        settings=settings or {},
        trust=trust,
        persist=persist,
        session=session,
        session_dir=session_dir,
        continue_recent=continue_recent,
        name=name,
    )
    return Opening(options, ui or UI())
