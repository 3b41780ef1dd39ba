"""The bash tool."""

from typing import Annotated

from omk.agent.tool import Effects, Progress, ToolError, ToolResult
from omk.ai.messages import text_of
from omk.api.context import Context
from omk.api.tools import tool
from omk.errors import OmkError
from omk.tools import turns
from omk.tools.shell import Output, run_shell

DEFAULT_TIMEOUT = 600


async def bash(
    ctx: Context,
    progress: Progress,
    command: str,
    timeout: Annotated[float | None, "Seconds, default 600"] = None,
) -> ToolResult:
    """Run a command in a fresh shell in the working folder, with no input. Returns the last 2000
    lines or 50KB of output. Start servers with & and redirect their output.
    """
    seconds = timeout if timeout and timeout > 0 else DEFAULT_TIMEOUT
    output = Output()
    await turns.earlier_changes()
    await progress(ToolResult([]))
    try:
        ended = await run_shell(
            await ctx.shell_argv(command),
            ctx.cwd,
            ctx.settings,
            on_output=lambda _: progress(_snapshot(output)),
            timeout=seconds,
            output=output,
        )
    except OmkError as error:
        raise ToolError(str(error)) from None
    result = _snapshot(output)
    text = text_of(result.content)
    if ended.timed_out:
        status = f"Command timed out after {seconds:g} seconds"
    elif ended.exit_code:
        status = f"Command exited with code {ended.exit_code}"
    else:
        return result if text.strip() else ToolResult.text("(no output)")
    raise ToolError(f"{text.rstrip() or '(no output)'}\n\n{status}", result.details)


def _snapshot(output: Output) -> ToolResult:
    cut = output.tail()
    details = cut.as_details()
    if output.full_output_path:
        details["fullOutputPath"] = output.full_output_path
    return ToolResult.text(output.for_model(cut), details or None)


TOOL = tool(bash, effects=lambda args, _: Effects(commands=[args["command"]]))
