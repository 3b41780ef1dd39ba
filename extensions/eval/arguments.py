"""The command line of `omk eval`."""

import argparse
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from omk.api import UsageError, closest, did_you_mean, resolve_path
from omk.api.services.copies import Seal

from .running.records import Limits, Variant

USAGE = """\
usage: omk eval add SESSION|last [--prompt TEXT] [--check COMMAND]
       omk eval add --commits N [--check COMMAND]
       omk eval run --models A,B [--repeat K] [options]
       omk eval report [RUN] [--json] [--html FILE]
       omk eval list [--json]
       omk eval remove CASE|RUN... | --all

add:
  SESSION|last          keep a session's last verified run as a case
  --commits N           go back through the history until N commits are cases
  --check COMMAND       the check, if not the project's; {tests} is a commit's test files
  --prompt TEXT         the task, if the run's own prompt does not stand alone

run (the same command again goes on where it stopped):
  --models A,B          models or routes, as --model takes them
  --variant NAME=FLAGS  also run them with these flags of omk's; repeatable
  --repeat K            tries of each case (1)
  --cases A,B           only these cases
  --hide-tests          do not give the models the tests that judge them
  --jobs N              trials at a time (3, or a cluster's slots)
  --max-cost USD        for the whole evaluation
  --case-cost USD       for one trial (2)
  --case-time TIME      for one trial (30m)
  --case-turns N        for one trial (100)
  --fresh               start again, although an earlier run is unfinished
  --json                print a list with model, cases, passed, cost and seconds for each
  --html FILE           also write the page with the plot here

add and run:
  --hide PATH           hide another place that holds the solutions; repeatable
  --network             let commands use the network
  --unsealed            do not confine commands with bubblewrap
  omk's own flags, such as --cluster, --thinking or --max-rounds, hold for every trial."""

MAX_REPEAT = 100
MAX_JOBS = 1000
_VERBS = ("add", "run", "report", "list", "remove")
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}
_OWN_SESSIONS = "omk eval keeps the sessions of its trials itself."
_OWN_CHECKS = "Each case has its own checks."
_REFUSED = {
    **dict.fromkeys(("--model", "--route", "--provider"), "Name models and routes with --models."),
    **dict.fromkeys(("-r", "--resume", "-c", "--continue"), "The same command again goes on."),
    **dict.fromkeys(("--session", "--session-id", "--session-dir", "--fork"), _OWN_SESSIONS),
    **dict.fromkeys(("--no-session", "--export", "--name", "-n"), _OWN_SESSIONS),
    **dict.fromkeys(("--until", "--verify", "--escalate"), _OWN_CHECKS),
    **dict.fromkeys(("--attempts", "--ladder"), "Use --models and --repeat."),
    **dict.fromkeys(("--mode", "--output-schema", "--report"), "Use --json or --html."),
    **dict.fromkeys(("--bg", "--inline", "--worktree", "--list-models", "--"), "Leave it out."),
    "--agent": "Give its prompt with --append-system-prompt.",
}


@dataclass(frozen=True)
class RunOptions:
    """What `omk eval run` was asked for."""

    models: list[str]
    variants: list[Variant]
    """The plain one is first."""
    repeat: int
    limits: Limits
    hide_tests: bool
    seal: Seal
    jobs: int | None
    max_cost: float | None
    fresh: bool
    flags: list[str]
    """omk's own."""


class _Parser(argparse.ArgumentParser):
    """An argument parser that raises UsageError instead of exiting."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See omk eval --help.")


def parse(argv: list[str]) -> argparse.Namespace:
    """`flags` has the words that are left for omk itself."""
    verb, *rest = argv
    if verb not in _VERBS:
        advice = did_you_mean(closest(verb, _VERBS), "See omk eval --help.")
        raise UsageError(f'omk eval has no command "{verb}". {advice}')
    parser = _Parser(add_help=False, allow_abbrev=False)
    _declare(verb, parser)
    args, flags = parser.parse_known_args(rest)
    args.verb = verb
    args.flags = flags
    if verb in ("add", "run"):
        _refuse_flags(flags)
    elif flags:
        parser.error(f"omk eval {verb} does not take {flags[0]}")
    return args


def _declare(verb: str, parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    if verb in ("add", "run"):
        add("--hide", action="append", default=[])
        add("--network", action="store_true")
        add("--unsealed", action="store_true")
    if verb in ("run", "report", "list"):
        add("--json", action="store_true")
    if verb in ("run", "report"):
        add("--html")
    if verb == "add":
        add("session", nargs="?")
        add("--commits", type=_count)
        add("--check", "--until", action="append", default=[], type=_text)
        add("--prompt", type=_text)
    elif verb == "run":
        add("--models", action="extend", default=[], type=_names)
        add("--cases", action="extend", default=[], type=_names)
        add("--variant", action="append", default=[], type=_variant)
        add("--repeat", type=_count, default=1)
        add("--jobs", type=_count)
        add("--max-cost", type=_dollars)
        add("--case-cost", type=_dollars)
        add("--case-time", type=_seconds, default=1800)
        add("--case-turns", type=_count, default=100)
        add("--hide-tests", action="store_true")
        add("--fresh", action="store_true")
    elif verb == "report":
        add("run", nargs="?")
    elif verb == "remove":
        add("names", nargs="*")
        add("--all", action="store_true")


def seal_of(args: argparse.Namespace, cwd: Path) -> Seal:
    hidden = [resolve_path(text, cwd).resolve() for text in args.hide]
    if missing := [path for path in hidden if not path.exists()]:
        raise UsageError(f"--hide names {missing[0]}, which does not exist.")
    network = args.network or args.unsealed
    return Seal(hidden=list(map(str, hidden)), confines=not args.unsealed, network=network)


def run_options(args: argparse.Namespace, cwd: Path) -> RunOptions:
    if not args.models:
        raise UsageError("Name the models to measure, as in omk eval run --models fast,deep.")
    for flag, names in (("--models", args.models), ("--variant", [x.name for x in args.variant])):
        if twice := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"{flag} names {twice[0]} twice. For more tries, use --repeat.")
    if args.repeat > MAX_REPEAT or (args.jobs or 0) > MAX_JOBS:
        raise UsageError(f"--repeat may be at most {MAX_REPEAT}, and --jobs {MAX_JOBS:,}.")
    return RunOptions(
        models=args.models,
        variants=[Variant(), *args.variant],
        repeat=args.repeat,
        limits=Limits(args.case_cost, args.case_time, args.case_turns),
        hide_tests=args.hide_tests,
        seal=seal_of(args, cwd),
        jobs=args.jobs,
        max_cost=args.max_cost,
        fresh=args.fresh,
        flags=args.flags,
    )


def _refuse_flags(words: list[str]) -> None:
    if words and not words[0].startswith("-"):
        raise UsageError(f'No option takes "{words[0]}". See omk eval --help.')
    for word in words:
        if advice := _REFUSED.get(name := word.partition("=")[0]):
            raise UsageError(f"omk eval does not take {name}. {advice}")


def _variant(text: str) -> Variant:
    name, _, flags = text.partition("=")
    try:
        words = shlex.split(flags)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{error} in {text}") from None
    if not (words and re.fullmatch(r"\w[\w.-]{0,39}", name)) or name.lower() == "plain":
        raise argparse.ArgumentTypeError(
            'it takes a name other than plain, and flags, as in "lsp=--with lsp"'
        )
    _refuse_flags(words)
    if any(word.partition("=")[0] == "--max-cost" for word in words):
        raise argparse.ArgumentTypeError("--max-cost holds for the whole evaluation")
    return Variant(name, flags)


def _text(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return text


def _names(text: str) -> list[str]:
    if not (names := [name.strip() for name in text.split(",") if name.strip()]):
        raise argparse.ArgumentTypeError("it names nothing")
    return names


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text.strip()) or int(text) < 1:
        raise argparse.ArgumentTypeError(f'it takes a whole number above 0, not "{text}"')
    return int(text)


def _dollars(text: str) -> float:
    return _amount(text.strip().removeprefix("$"), text, "2.50")


def _seconds(text: str) -> float:
    number = text.strip().lower()
    unit = number[-1] if number[-1:].isalpha() and number[-1] in _UNITS else ""
    return _amount(number.removesuffix(unit), text, "90s, 15m or 2h") * _UNITS[unit]


def _amount(number: str, given: str, example: str) -> float:
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?|\.[0-9]+", number) or not float(number):
        raise argparse.ArgumentTypeError(f'it takes an amount such as {example}, not "{given}"')
    return float(number)
