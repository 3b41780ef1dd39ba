"""/workflow, and the recipes' commands."""

import argparse
import json
import shlex
from typing import Any

from omk.api import (
    Context,
    CustomMessage,
    Document,
    Extension,
    Input,
    MarkdownFile,
    OmkError,
    UsageError,
    and_more,
    short_path,
)
from omk.api.services.cluster import Cluster

from . import arguments, cli, library
from .errors import RunFailed
from .findings import show_findings
from .journal import find_journal
from .progress import replay
from .recipes import RECIPES
from .run import KEPT_OPTIONS, RunOptions, WorkflowRun, reports_failure

_EXIT_CODES = {
    "adapter_missing": 3,
    "not_verified": 3,
    "not_achieved": 3,
    "internal_error_nodes": 4,
    "all_nodes_failed": 5,
}
"""By the kind of error. Any other kind is 1."""
_RECIPE_CONCURRENCY = 8
_MAX_RESULT_LENGTH = 50_000
_MAX_WORDS_AFTER_VERB = 3


async def workflow_command(omk: Extension, text: str, ctx: Context) -> None:
    if _is_task(text):
        await _have_it_written(text, ctx)
        return
    text = text or "list"
    try:
        args, unknown = arguments.parse(shlex.split(text))
    except ValueError as error:
        raise UsageError(f"{error}. Close the quotation marks.") from None
    arguments.refuse(unknown)
    typed = f"/workflow {text}"
    if args.verb not in arguments.RUNNING_VERBS:
        answer, _ = await cli.answer(args, ctx)
        await ctx.ui.show(typed, Document(answer))
    elif ctx.one_shot:
        await _run_for_a_program(omk, args, typed, ctx)
    else:
        await _run_for_a_person(omk, _run_options(args, ctx), typed, ctx)


async def run_recipe(omk: Extension, name: str, text: str, ctx: Context) -> None:
    hint = RECIPES[name].hint
    if not text and not hint.startswith("["):
        raise OmkError(f"Say what it is about: /{name} {hint.upper()}")
    concurrency = None if omk.service(Cluster) else _RECIPE_CONCURRENCY
    options = RunOptions(library.named(ctx)[name], text, concurrency=concurrency)
    await _run_for_a_person(omk, options, f"/{name} {text}".strip(), ctx)


async def run_by_keyword(omk: Extension, name: str, text: str, event: Input, ctx: Context) -> None:
    try:
        if event.images:
            raise OmkError(f"{name} cannot be given images. Name their files instead.")
        await run_recipe(omk, name, text.strip(), ctx)
    except OmkError as error:  # if it were raised, the text would go on to the model
        ctx.ui.notify(str(error), "error")
        ctx.set_exit_code(error.exit_code)


def as_markdown(result: Any) -> str:
    """A script's result, for a reader. It may bring its own text, as `report`."""
    report = result.get("report") if isinstance(result, dict) else result
    if isinstance(report, str):
        return _shortened(report)
    return f"```json\n{_shortened(json.dumps(result, indent=1, ensure_ascii=False))}\n```"


def _shortened(text: str) -> str:
    if len(text) <= _MAX_RESULT_LENGTH:
        return text
    return f"{text[:_MAX_RESULT_LENGTH]}\n[Cut after {_MAX_RESULT_LENGTH:,} characters.]"


def _is_task(text: str) -> bool:
    """`/workflow list the modules that lack tests` is a task, although it begins with a verb."""
    first, _, rest = text.partition(" ")
    if not text or first in arguments.RUNNING_VERBS:
        return False
    return first not in arguments.VERBS or len(rest.split()) > _MAX_WORDS_AFTER_VERB


def _run_options(args: argparse.Namespace, ctx: Context) -> RunOptions:
    given = {key: value for key, value in vars(args).items() if value not in (None, False)}
    del given["verb"], given["name"]
    if args.verb == "resume":
        try:
            return _resumed_options(args.name, given, ctx)
        except OmkError as error:
            raise RunFailed("resume_read_failed", str(error)) from None
    try:
        # `--args 0` and `--args false` are values too.
        return RunOptions(library.find(args.name, ctx), **given | {"args": args.args})
    except OmkError as error:
        raise RunFailed("load_failed", str(error)) from None


def _resumed_options(run: str, given: dict[str, Any], ctx: Context) -> RunOptions:
    journal = find_journal(run, ctx)
    start = replay(journal).start
    script = library.find_recorded(str(start.get("wf")), ctx)
    if not library.may_resume(script, ctx):
        raise OmkError(
            "In a project that is not trusted, a journal does not choose what runs. Use: "
            f"workflow run {short_path(script)} --resume {run}"
        )
    kept = {name: start[name] for name in KEPT_OPTIONS if name in start}
    adapter = str(start.get("adapter"))
    return RunOptions(script, start.get("args"), adapter, resume=str(journal), **kept | given)


async def _have_it_written(task: str, ctx: Context) -> None:
    if ctx.running:
        raise OmkError("omk is still working. Wait, or stop it with Escape.")
    ctx.set_toolset("workflows")
    skill = MarkdownFile.read(library.SKILL).body.strip()
    if not any(getattr(message, "content", "") == skill for message in ctx.session.context()):
        await ctx.note(CustomMessage("omk.skill", skill, display=False))
    await ctx.send(f"Do this with a workflow: {task}")


async def _run_as_prompt(run: WorkflowRun, typed: str, ctx: Context) -> Any:
    """So that Escape stops it, /undo takes it back and the model sees its result."""

    async def show(result: Any) -> None:
        details = {"run": run.journal.id}
        await ctx.note(CustomMessage("omk.workflow", as_markdown(result), details=details))

    return await ctx.occupy(f"Running {run.options.name}", lambda: run.finish(show), prompt=typed)


async def _run_for_a_person(omk: Extension, options: RunOptions, typed: str, ctx: Context) -> None:
    run = WorkflowRun(omk, options, ctx)
    try:
        result = await _run_as_prompt(run, typed, ctx)
    except OmkError as error:
        if not run.progress.count("done"):
            raise
        if library.may_resume(options.script, ctx):
            way = f"/workflow resume {run.journal.id}"
        else:
            way = f"add --resume {run.journal.id}"
        raise OmkError(f"{error}\nTo go on without paying twice: {way}") from None
    finally:
        if not ctx.one_shot:  # there, each node's end has been printed
            _warn_of_failed_nodes(run, ctx)
    has_findings = isinstance(result, dict) and bool(result.get("findings"))
    ctx.set_answer(as_markdown(result), is_result=has_findings)
    show_findings(omk, result, ctx)
    if reports_failure(result) or run.progress.all_failed or run.nodes.mistakes:
        ctx.set_exit_code(_EXIT_CODES["not_achieved"])


def _warn_of_failed_nodes(run: WorkflowRun, ctx: Context) -> None:
    failed = [node for node in run.progress.failures() if node.failure != "stopped"]
    if not failed:
        return
    text = f"{failed[0].label} failed. {failed[0].note}"
    if len(failed) > 1:
        text += f" {and_more(len(failed) - 1).capitalize()}: /workflow show last"
    ctx.ui.notify(text, "warning")


async def _run_for_a_program(
    omk: Extension, args: argparse.Namespace, typed: str, ctx: Context
) -> None:
    try:
        run = WorkflowRun(omk, _run_options(args, ctx), ctx)
        ctx.ui.notify(f"journal: {run.journal.path}")
        result = await _run_as_prompt(run, typed, ctx)
    except OmkError as error:
        kind = error.kind if isinstance(error, RunFailed) else "script_error"
        cli.print_error(kind, message=str(error), wf=args.name)
        ctx.set_exit_code(_EXIT_CODES.get(kind, 1))
        return
    ctx.set_answer(json.dumps(result, separators=(",", ":")))
    if shortfall := _shortfall(run, result, ctx.take_refusals()):
        kind, fields = shortfall
        cli.print_error(kind, **fields)
        ctx.set_exit_code(_EXIT_CODES.get(kind, 1))


def _shortfall(
    run: WorkflowRun, result: Any, refusals: list[str]
) -> tuple[str, dict[str, Any]] | None:
    """Why a run that gave a result has not done its job, as an error's kind and fields."""
    see = f"See: omk workflow show {short_path(run.journal.path)}"
    if calls := run.nodes.mistakes:
        return "internal_error_nodes", {"calls": calls, "hint": f"The script is at fault. {see}"}
    if run.progress.all_failed:
        return "all_nodes_failed", {"message": run.progress.failures()[0].note, "hint": see}
    if run.verdict and not run.verdict.verified:
        return "not_verified", {"message": run.verdict.summary}
    # To any other script, `ok` may be a key like any other.
    if library.is_recipe(run.options.script) and reports_failure(result):
        return "not_achieved", {"message": f"{run.options.name} did not succeed."}
    if refusals:
        return "calls_refused", {"calls": refusals}
    return None
