"""The bash tool."""

import shlex
from pathlib import Path

from omk.agent.tool import Arguments, CommandFailed, Effects, Progress, ToolError, ToolResult
from omk.ai.messages import text_of
from omk.api.context import Context
from omk.api.limits import output_limit
from omk.errors import OmkError
from omk.system.paths import resolve_path
from omk.tools.files import file_order
from omk.tools.limits import with_notices
from omk.tools.shell.folder import usable_folder
from omk.tools.shell.runner import CommandOutput, MovedToBackground, run_shell

DEFAULT_TIMEOUT = 600


async def bash(
    ctx: Context,
    progress: Progress,
    command: str,
    timeout: float | None,
    workdir: str | None,
    background: bool,
) -> ToolResult:
    as_given = command
    limit = timeout if timeout and timeout > 0 else None
    output = CommandOutput(ctx, output_limit(ctx.model))
    await file_order.earlier_changes()
    await progress(ToolResult([]))
    folder, note = usable_folder(ctx.cwd)
    # The shell changes folder itself, since a sandbox or a remote wrapper has folders of its own.
    if workdir:
        command = f"{_cd(workdir, ctx.cwd)} || exit; {command}"
        note = None
    elif note:
        stand_in = shlex.quote(str(folder))
        command = f"mkdir -p {stand_in} && cd {stand_in} || exit; {command}"
    notes = [note] if note else []
    try:
        argv = await ctx.shell_argv(command)
        if background:
            from omk.tools.shell.background import start

            started = await start(argv, folder, limit, output, ctx)
            notes.append(started.note)
            return _outcome(output, notes, started.exit_code)
        seconds = limit or DEFAULT_TIMEOUT
        ended = await run_shell(
            argv,
            folder,
            ctx.settings,
            on_output=lambda _: progress(_snapshot(output)),
            timeout=seconds,
            output=output,
            foreground=ctx.foreground,
            code=as_given,
        )
    except MovedToBackground as moved:
        result = _outcome(output, [*notes, str(moved)], None)
        status = {"text": "moved to the background", "tone": "accent"}
        result.details = {**(result.details or {}), "callStatus": status}
        return result
    except OmkError as error:
        raise ToolError(str(error)) from None
    return _outcome(output, notes, ended.exit_code, seconds if ended.timed_out else None)


def _outcome(
    output: CommandOutput, notes: list[str], code: int | None, timed_out_after: float | None = None
) -> ToolResult:
    result = _snapshot(output)
    text = text_of(result.content)
    text = with_notices(text if text.strip() else "(no output)", notes)
    if timed_out_after:
        ending = f"Command timed out after {timed_out_after:g} seconds"
        raise CommandFailed(f"{text.rstrip()}\n\n{ending}", None, result.details)
    if code:
        ending = f"Command exited with code {code}"
        raise CommandFailed(f"{text.rstrip()}\n\n{ending}", code, result.details)
    return ToolResult.text(text, result.details)


def _snapshot(output: CommandOutput) -> ToolResult:
    cut = output.excerpt()
    details = cut.as_details()
    if output.full_output_path:
        details["fullOutputPath"] = output.full_output_path
    return ToolResult.text(output.for_model(cut), details or None)


def _cd(workdir: str, cwd: Path) -> str:
    return f"cd {shlex.quote(str(resolve_path(workdir, cwd)))}"


def effects(arguments: Arguments, cwd: Path) -> Effects:
    workdir = arguments.get("workdir")
    if not workdir or resolve_path(workdir, cwd) == cwd:
        return Effects(commands=[arguments["command"]])
    return Effects(commands=[_cd(workdir, cwd), arguments["command"]])
