"""Runs one handler: a command, a request to an address, or a question to a model."""

import asyncio
import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from omk.api import (
    Context,
    OmkError,
    Text,
    UserMessage,
    find_program,
    offline,
    run_process,
    text_of,
)
from omk.api.claude_code import route_for

from .config import Handler, Hook

MAX_OUTPUT = 1024**2
HOOK_AGENT = "omk:hook"
"""The name of the sub-agent that an `agent` handler asks. No role can have it."""
_CANNOT_START = (126, 127)


class HookFailed(Exception):
    """The hook gave no verdict. The text completes "The hook …"."""


class Output(Struct):
    """What a handler answered, as a command would have."""

    code: int
    stdout: str = ""
    stderr: str = ""


async def run(hook: Hook, payload: dict[str, Any], env: dict[str, str], ctx: Context) -> Output:
    text = json.dumps(payload)
    handler = _filled_in(hook)
    try:
        async with asyncio.timeout(hook.timeout):
            if handler.type == "http":
                return await _request(handler, json.dumps(ctx.mask(payload)), env)
            if handler.type in ("prompt", "agent"):
                return await _question(handler, text, ctx)
            return await _command(
                handler, text, env, hook.package.variables if hook.package else {}
            )
    except TimeoutError:
        raise HookFailed(f"timed out after {hook.timeout:g} s") from None


def _filled_in(hook: Hook) -> Handler:
    """A package's hook, with the package's variables in its text."""
    handler, part = hook.handler, hook.package
    if part is None:
        return handler
    command = handler.command
    for name in ("CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA"):
        # Claude Code fills these in even between single quotes. A path that the shell would take
        # for code reaches the hook through its environment only.
        value = part.variables.get(name, "")
        if handler.args is None and value == shlex.quote(value):
            command = command.replace(f"${{{name}}}", value)
    return replace(
        handler,
        command=command,
        url=part.expand(handler.url),
        prompt=part.expand(handler.prompt),
        headers={name: part.expand(value) for name, value in handler.headers.items()},
    )


async def _command(
    handler: Handler, payload: str, env: dict[str, str], variables: dict[str, str]
) -> Output:
    # Hooks are mostly written where sh is bash. Under dash, `[[ … ]] && exit 2` lets all through.
    argv = [find_program(handler.shell or "bash") or "/bin/sh", "-c", handler.command]
    if handler.args is not None:
        argv = [_expand(word, env | variables) for word in (handler.command, *handler.args)]
    project = Path(env["CLAUDE_PROJECT_DIR"])
    try:
        done = await run_process(
            argv,
            cwd=project,
            env=env,
            stdin=f"{payload}\n".encode(),
            timeout=None,
            limit=MAX_OUTPUT,
        )
    except (OSError, ValueError) as error:
        raise HookFailed(f"cannot start: {error}") from None
    stdout, stderr = (x.decode("utf-8-sig", "replace").strip() for x in (done.stdout, done.stderr))
    if done.code in _CANNOT_START:
        raise HookFailed(f"cannot start: {stderr[-500:] or f'exit code {done.code}'}")
    if done.code < 0 or 128 < done.code <= 192:  # the latter is how a shell reports it
        raise HookFailed(f"was ended by signal {abs(done.code) % 128}")
    return Output(done.code, stdout, stderr)


async def _request(handler: Handler, payload: str, env: dict[str, str]) -> Output:
    import httpx

    if offline():
        raise HookFailed("cannot start: omk is offline")
    allowed = {name: (os.environ | env).get(name, "") for name in handler.allowed_env_vars}
    headers = {key: _expand(value, allowed, "") for key, value in handler.headers.items()}
    headers = {"content-type": "application/json"} | headers
    body = b""
    try:
        async with (
            httpx.AsyncClient(timeout=None) as client,
            client.stream("POST", handler.url, content=payload, headers=headers) as response,
        ):
            async for chunk in response.aiter_bytes():
                if len(body := body + chunk) > MAX_OUTPUT:
                    raise HookFailed("answered with over 1 MB")
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        # Not the error's text, which can quote a header.
        raise HookFailed(f"cannot be reached ({type(error).__name__})") from None
    if not response.is_success:
        raise HookFailed(f"answered with status {response.status_code}")
    return Output(0, body.decode("utf-8-sig", "replace").strip())


async def _question(handler: Handler, payload: str, ctx: Context) -> Output:
    prompt = handler.prompt if "$ARGUMENTS" in handler.prompt else f"{handler.prompt}\n\n$ARGUMENTS"
    prompt = prompt.replace("$ARGUMENTS", payload)
    system = Path(__file__).with_name("judge.md").read_text("utf-8").strip()
    model = route_for(handler.model, ctx) if handler.model else None
    try:
        if handler.type == "agent":
            text = await _ask_agent(prompt, system, model, ctx)
        else:
            reply = await ctx.complete([UserMessage([Text(prompt)])], system=system, model=model)
            text = text_of(reply.content)
    except OmkError as error:
        raise HookFailed(f"got no answer from the model: {error}") from None
    try:
        answer = json.loads(text[text.index("{") : text.rindex("}") + 1])
    except (ValueError, RecursionError):
        answer = {}
    if not isinstance(answer.get("ok"), bool):
        raise HookFailed("got an answer from the model that was neither yes nor no")
    return Output(0) if answer["ok"] else Output(2, stderr=str(answer.get("reason") or ""))


async def _ask_agent(prompt: str, system: str, model: str | None, ctx: Context) -> str:
    tools = ("read", "grep", "find", "ls")
    agent = await ctx.spawn(
        HOOK_AGENT, model=model, instructions=system, active_tools=tools, read_only=True
    )
    try:
        return await agent.run(prompt)
    finally:
        await agent.close()


def _expand(text: str, values: dict[str, str], other: str | None = None) -> str:
    """`other` replaces the variables that are not in `values`. By default they stay."""

    def value(found: re.Match[str]) -> str:
        return values.get(found[1] or found[2], found[0] if other is None else other)

    return re.sub(r"\$\{([\w.]+)\}|\$(\w+)", value, text)
