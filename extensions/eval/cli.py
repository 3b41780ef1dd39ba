"""`omk eval`: its commands, and what they print."""

import argparse
import json
import sys
from pathlib import Path

import msgspec

from omk.api import (
    Context,
    OmkError,
    UsageError,
    listed,
    plural,
    printable,
    resolve_path,
    short_path,
)

from . import arguments
from .cases.store import CaseStore
from .jobs import AddJob, job_arguments
from .reporting.page import page
from .reporting.results import Results
from .reporting.table import columns, text_report
from .running.coordinator import Coordinator
from .running.records import Evaluation, Evaluations, label
from .storage import project_folder, write_file

_NO_CASES = "There are no cases yet. Add some with omk eval add last, or omk eval add --commits 20."
_MAX_NAMED = 5


async def main(argv: list[str], ctx: Context) -> int | list[str]:
    if not argv or argv == ["help"] or {"-h", "--help"} & set(argv):
        print(arguments.USAGE)
        return 0
    args = arguments.parse(argv)
    if args.verb == "add":
        return _add(args, ctx)
    folder = project_folder(ctx)
    cases, evaluations = CaseStore(folder), Evaluations(folder)
    if args.verb == "run":
        return await _run(args, cases, evaluations, ctx)
    if args.verb == "report":
        if not (ids := evaluations.ids()):
            raise OmkError("Nothing has been run yet. See omk eval run --help.")
        id = _one_of(ids, args.run, "evaluation") if args.run else ids[-1]
        _report(evaluations.open(id), args.json, _page_path(args, ctx))
    elif args.verb == "list":
        _list(cases, evaluations, args.json)
    else:
        await _remove(args, cases, evaluations)
    return 0


def _add(args: argparse.Namespace, ctx: Context) -> list[str]:
    if bool(args.session) == bool(args.commits):
        raise UsageError(
            "omk eval add takes a session, as in omk eval add last, or else --commits N. Write the "
            "value of one of omk's own flags with =, as in --sandbox=workspace."
            if args.flags
            else "omk eval add takes a session, as in omk eval add last, or else --commits N."
        )
    if args.commits and args.prompt:
        raise UsageError("--prompt is for a session. A commit's prompt is its message.")
    seal = arguments.seal_of(args, ctx.cwd)
    job = AddJob(seal, args.session, args.commits or 0, args.prompt, args.check)
    return job_arguments(job, ["--no-session", *args.flags])


async def _run(
    args: argparse.Namespace, cases: CaseStore, evaluations: Evaluations, ctx: Context
) -> int:
    options = arguments.run_options(args, ctx.cwd)
    page_path = _page_path(args, ctx)
    if not (ids := cases.ids()):
        raise OmkError(_NO_CASES)
    named = dict.fromkeys(_one_of(ids, name, "case") for name in args.cases)
    chosen = list(map(cases.read, named)) or cases.all()
    evaluation, code = await Coordinator(options, chosen, evaluations, ctx).run()
    if evaluation is None:
        return code or 1
    _report(evaluation, args.json, page_path)
    return code or int(not evaluation.is_finished)


def _page_path(args: argparse.Namespace, ctx: Context) -> Path | None:
    if args.html is None:
        return None
    path = resolve_path(args.html, ctx.cwd)
    if path.is_dir() or not path.parent.is_dir():
        raise UsageError(f"--html needs a file in a folder that exists, not {short_path(path)}.")
    return path


def _report(evaluation: Evaluation, as_json: bool, page_path: Path | None) -> None:
    results = Results(evaluation.plan, evaluation.trials())
    page_path = page_path or evaluation.folder / "report.html"
    text = printable(f"{text_report(results)}\n\nThe plot, and each case: {short_path(page_path)}")
    if as_json:
        print(json.dumps([row.as_json() for row in results.rows], indent=2))
    print(text, file=sys.stderr if as_json else sys.stdout)
    write_file(page_path, page(evaluation.id, results))


def _list(cases: CaseStore, evaluations: Evaluations, as_json: bool) -> None:
    every = cases.all()
    if as_json:
        print(json.dumps(msgspec.to_builtins(every), indent=2))
        return
    rows = [[x.id, x.source, x.title] for x in every]
    lines = columns([["case", "from", "task"], *rows], left=3) if rows else [_NO_CASES]
    if runs := [_describe(evaluations.open(id)) for id in evaluations.ids()]:
        lines += ["", *columns([["evaluation", "trials done", "of"], *runs], left=3)]
    print(printable("\n".join(lines)))


def _describe(evaluation: Evaluation) -> list[str]:
    plan, trials = evaluation.plan, evaluation.trials()
    labels = (label(model, variant.name) for variant in plan.variants for model in plan.models)
    done = sum(trial.is_done for trial in trials)
    return [evaluation.id, f"{done}/{len(trials)}", listed(labels, _MAX_NAMED)]


async def _remove(args: argparse.Namespace, cases: CaseStore, evaluations: Evaluations) -> None:
    if bool(args.names) == args.all:
        raise UsageError("omk eval remove takes ids from omk eval list, or else --all.")
    with await evaluations.lock():
        runs = evaluations.ids()
        known = [*cases.ids(), *runs]
        ids = {_one_of(known, name, "case or evaluation") for name in args.names} or set(known)
        chosen_runs = ids.intersection(runs)
        for id in chosen_runs:
            evaluations.remove(id)
        if chosen_cases := sorted(ids - chosen_runs):
            await cases.remove(chosen_cases)
    also = f" and {plural(len(chosen_runs), 'evaluation')}" if chosen_runs else ""
    print(f"Removed {plural(len(chosen_cases), 'case')}{also}.")


def _one_of(ids: list[str], start: str, noun: str) -> str:
    found = [id for id in ids if start and id.startswith(start)]
    if not found:
        raise OmkError(f'There is no {noun} "{start}". omk eval list shows them.')
    if len(found) > 1:
        raise OmkError(f'"{start}" is the start of several ids: {listed(found, _MAX_NAMED)}.')
    return found[0]
