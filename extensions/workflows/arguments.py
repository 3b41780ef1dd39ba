"""The words after `omk workflow` and `/workflow`."""

import argparse
import json
import re
import shlex
from typing import Any, NoReturn

from omk.api import UsageError

RUNNING_VERBS = ("run", "resume")
VERBS = (*RUNNING_VERBS, "validate", "list", "show", "skill")
_MAX_WHOLE_DOLLARS = 500
"""A larger whole number after `--budget` was probably meant as tokens."""
USAGE = """\
usage: omk workflow run FILE|NAME [options] [omk's options, such as --model]
       omk workflow resume RUN [options]
       omk workflow validate FILE|NAME [--json]
       omk workflow list
       omk workflow show RUN|NAME [--json]
       omk workflow skill install [--codex|--opencode] [--project]

options (resume has those of the earlier run):
  --args JSON        What main gets as its args
  --agent NAME       Who answers: omk (default), fake, or an agent CLI such as codex
  --concurrency N    Nodes at a time (4, or as many as the cluster takes)
  --cluster ADDRESS  Run the nodes on a Dask cluster, or on local:N workers here
  --budget USD       Start no further request once this is spent
  --resume RUN       Reuse the finished nodes of a journal, a run's id, or "last"
  --strict-resume    After the first node that must run again, reuse nothing
  --strict           Forbid the script clocks and random numbers"""


class _Parser(argparse.ArgumentParser):
    """A parser that raises UsageError where argparse would exit."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See omk workflow --help.")


def parse(argv: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """The options, and the words that it does not know."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    verbs = parser.add_subparsers(dest="verb", required=True)
    made = {x: verbs.add_parser(x, add_help=False, allow_abbrev=False) for x in VERBS}
    for verb in ("run", "resume", "validate", "show"):
        made[verb].add_argument("name")
    for verb in ("validate", "show"):
        made[verb].add_argument("--json", action="store_true")
    run = made["run"]
    run.add_argument("--args", type=_json)
    run.add_argument("--agent", type=str.lower, default="omk")
    run.add_argument("--resume")
    for running in (run, made["resume"]):
        running.add_argument("--concurrency", type=_count)
        running.add_argument("--budget", type=_dollars)
        running.add_argument("--strict", action="store_true")
        running.add_argument("--strict-resume", action="store_true")
    skill = made["skill"]
    skill.add_argument("action", choices=["install"])
    skill.add_argument("--project", action="store_true")
    hosts = skill.add_mutually_exclusive_group()
    for host in ("codex", "opencode"):
        hosts.add_argument(f"--{host}", dest="host", action="store_const", const=host)
    args, unknown = parser.parse_known_args(argv)
    if args.verb == "run" and args.strict_resume and not args.resume:
        parser.error("--strict-resume needs --resume")
    return args, unknown


def refuse(unknown: list[str]) -> None:
    if unknown:
        raise UsageError(f"{shlex.join(unknown)} is not understood. See omk workflow --help.")


def _json(text: str) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        hint = "A text is written '\"like this\"'"
        raise argparse.ArgumentTypeError(f"not JSON ({error}). {hint}") from None


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,2}", text):
        raise argparse.ArgumentTypeError("takes a number from 1 to 999")
    return int(text)


def _dollars(text: str) -> float:
    if not re.fullmatch(r"\$?(\d{1,9}\.?\d*|\.\d+)", text) or not float(text.lstrip("$")):
        raise argparse.ArgumentTypeError("takes US dollars above 0, such as 2.50")
    if text.isdigit() and int(text) > _MAX_WHOLE_DOLLARS:
        raise argparse.ArgumentTypeError(
            f"counts US dollars. Write {text}.00 if you mean that, or use --max-tokens"
        )
    return float(text.lstrip("$"))
