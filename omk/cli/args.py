"""The command line: its flags, and the Options that they stand for."""

import argparse
import os
import re
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NoReturn

from omk.errors import UsageError
from omk.system.wording import closest, did_you_mean

if TYPE_CHECKING:
    from omk.runtime.extensions.flags import Flag
    from omk.runtime.options import SessionOptions

SUBCOMMANDS = {
    "demo": ("demo.command", "see omk work, with a scripted model and no key"),
    "doctor": ("doctor", "check the set-up and say how to mend it"),
    "login": ("login", "add a provider's key, a subscription or a local server"),
    "logout": ("login", "remove a stored key or login"),
    "session": ("session.command", "list, search and add up saved sessions"),
    "import": ("importing.command", "copy MCP servers, settings and sessions from other harnesses"),
    "dashboard": ("live.dashboard", "see and steer all live sessions on one screen"),
    "ps": ("live.command", "list the live sessions"),
    "attach": ("live.command", "show a live session in this terminal"),
    "send": ("live.command", "prompt or steer a live session"),
    "wait": ("live.command", "wait for a live session, and print its answer"),
    "stop": ("live.command", "end a live session"),
    "completion": ("completion", "print a completion script for bash, zsh or fish"),
    "install": ("packages", "add a package, or a Claude Code plug-in"),
    "remove": ("packages", "remove one (also: uninstall)"),
    "uninstall": ("packages", ""),
    "list": ("packages", "list the packages"),
    "update": ("packages", "update them, or with --self omk itself"),
    "config": ("packages", "switch single resources on and off"),
}
_LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
CHOICES = {"--mode": ("text", "json", "rpc", "acp"), "--thinking": _LEVELS}

# Spellings, the value's name (None for a switch, "…" at the end if it may repeat), help.
_FLAGS: dict[str, list[tuple[str, str | None, str]]] = {
    "modes": [
        ("-p --print", None, "print the answer and exit (the default when stdin is piped)"),
        ("--mode", "MODE", "text, json, rpc or acp"),
        ("--bg", None, "start the task in the background, and print the session's id"),
        ("--inline", None, "run in the terminal's own scrollback, not full screen"),
        ("--output-schema", "FILE", "print mode: make the answer JSON that fits this JSON Schema"),
        ("--full-updates", None, "json and rpc: send the whole message with every update"),
    ],
    "models": [
        ("--model", "PATTERN", "part of a name, or provider/id; may end in :level"),
        ("--route", "NAME", "a chain of models from the routes setting, or fast, standard or deep"),
        ("--provider", "NAME", "look only at this provider's models"),
        ("--thinking", "LEVEL", ", ".join(_LEVELS)),
        ("--api-key", "KEY", "a key for this run only"),
        ("--models", "A,B", "the patterns that Ctrl+P cycles through"),
        ("--list-models", "SEARCH", "list the models and exit"),
    ],
    "budget": [
        ("--max-cost", "USD", "stop before the next request once this is spent"),
        ("--max-tokens", "N", "the same for tokens, such as 500k"),
        ("--max-turns", "N", "the same for requests"),
        ("--max-time", "TIME", "the same for time, such as 90s, 15m or 2h"),
        ("--wait-for-limits", None, "wait until a provider's usage limit is reset, and go on"),
    ],
    "sessions": [
        ("-c --continue", None, "go on with this project's latest session"),
        ("-r --resume", None, "pick a session to go on with"),
        ("--session", "FILE|ID", "go on with this session"),
        ("--session-id", "ID", "go on with the session of exactly this id, or begin it"),
        ("--fork", "FILE|ID", "go on with a copy of this session"),
        ("--session-dir", "DIR", "keep sessions here"),
        ("--no-session", None, "save nothing"),
        ("-n --name", "NAME", "name the session"),
        ("--worktree", "NAME", "work in a git worktree of this name, made if it is new"),
        ("--export", "FILE|ID", "write a session as HTML and exit; an argument names the output"),
    ],
    "tools": [
        ("-t --tools", "A,B", "only these tools; default gives a resumed session the usual ones"),
        ("-xt --exclude-tools", "A,B", "not these tools"),
        ("-nt --no-tools", None, "no tools"),
        ("-nbt --no-builtin-tools", None, "only extensions' tools"),
        ("--with", "A,B…", "switch these toolsets on"),
    ],
    "resources": [
        ("--system-prompt", "TEXT|FILE", "replace omk's system prompt"),
        ("--append-system-prompt", "TEXT|FILE…", "add to it"),
        ("-e --extension", "SOURCE…", "load an extension"),
        ("--skill", "PATH…", "load skills"),
        ("--prompt-template", "PATH…", "load prompt templates"),
        ("--theme", "PATH…", "load themes"),
        ("--use-theme", "NAME", "use this theme for this run"),
        ("-ne --no-extensions", None, "look for no extensions"),
        ("-ns --no-skills", None, "look for no skills"),
        ("-np --no-prompt-templates", None, "look for no prompt templates"),
        ("--no-themes", None, "look for no themes"),
        ("-nc --no-context-files", None, "read no AGENTS.md, CLAUDE.md or rules"),
        ("-a --approve", None, "trust this project for this run"),
        ("-na --no-approve", None, "do not trust it for this run"),
    ],
    "other": [
        ("--set", "KEY=VALUE…", "change a setting for this run, as in compaction.enabled=false"),
        ("--offline", None, "use the network for nothing but the model"),
        ("--verbose", None, "show all that was loaded, and in print mode the progress"),
        ("-h --help", None, "show this help"),
        ("-v --version", None, "show the version"),
    ],
}
RESERVED = frozenset(word for rows in _FLAGS.values() for row in rows for word in row[0].split())
LONG_NAMES = {row[0].split()[0]: row[0].split()[-1] for rows in _FLAGS.values() for row in rows}
"""`--tools` for `-t`, and so on."""
_EXCLUSIVE = [
    ("continue", "resume", "session", "session_id", "fork"),
    ("route", "model"),
    ("route", "provider"),
    ("no_session", "session_dir"),
    ("approve", "no_approve"),
    ("tools", "no_tools"),
    ("with", "no_tools"),
    ("inline", "print"),
    ("bg", "print"),
    ("bg", "inline"),
    ("bg", "mode"),
    ("bg", "resume"),
]
# The session file has the model and the name, and a key is never written down.
_NOT_LASTING = (
    *("--bg", "--inline", "--continue", "--resume", "--session", "--session-id", "--fork"),
    *("--name", "--worktree", "--model", "--route", "--provider", "--thinking", "--api-key"),
)
_UNITS: dict[str, tuple[dict[str, int], str]] = {
    "cost": ({"": 1, "$": 1}, "2.50"),
    "tokens": ({"": 1, "k": 1000, "m": 1_000_000}, "500k"),
    "turns": ({"": 1}, "20"),
    "time": ({"": 1, "s": 1, "m": 60, "h": 3600}, "90s, 15m or 2h"),
}


class _Parser(argparse.ArgumentParser):
    """An argument parser that raises UsageError instead of exiting."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See omk --help.")


def parse(argv: Sequence[str], added: Iterable["Flag"] = ()) -> argparse.Namespace:
    """`messages` has the plain arguments, `files` the `@` ones, `unknown` the flags nobody has."""
    argv = list(argv)
    cut = argv.index("--") if "--" in argv else len(argv)
    # The help is omk's own. Without a width, argparse asks the terminal for it at every flag.
    formatter = partial(argparse.HelpFormatter, width=80)
    parser = _Parser(add_help=False, allow_abbrev=False, formatter_class=formatter)
    for spellings, value, _ in (row for rows in _FLAGS.values() for row in rows):
        names = spellings.split()
        parser.add_argument(*names, **_behaviour(names[-1], value))
    known = set(RESERVED)
    for flag in added:
        action = "store_true" if isinstance(flag.default, bool) else "store"
        parser.add_argument(f"--{flag.name}", action=action, dest=f"extension {flag.name}")
        known.add(f"--{flag.name}")
    # argparse would read "-nx" as "-n x", and a prompt such as "-p is broken" as a flag.
    shielded = [
        word if word[:1] != "-" or word.partition("=")[0] in known else f"\0{word}"
        for word in argv[:cut]
    ]
    args, rest = parser.parse_known_args(shielded)
    for key, value in vars(args).items():
        setattr(args, key, _unshield(value))
    words: list[str] = _unshield(rest)
    args.unknown = [w for w in words if w[:1] == "-" and len(w.partition("=")[0].split()) == 1]
    args.known = known
    args.files = [word[1:] for word in words if _is_file(word)]
    plain = [word for word in words if not _is_file(word) and word not in args.unknown]
    args.messages = plain + argv[cut + 1 :]
    _check(args)
    return args


def lasting_options(argv: Sequence[str], added: Sequence["Flag"]) -> list[str]:
    """The options in `argv` that also hold when its session is resumed, each with its value."""
    takes_value = {f"--{flag.name}" for flag in added if not isinstance(flag.default, bool)}
    takes_value |= {x for rows in _FLAGS.values() for y in rows if y[1] for x in y[0].split()}
    known = {*RESERVED, *(f"--{flag.name}" for flag in added)}
    kept = []
    words = takewhile(lambda word: word != "--", argv)
    for word in words:
        name = word.partition("=")[0]
        option = [word, next(words, "")] if word in takes_value else [word]
        if name in known and LONG_NAMES.get(name, name) not in _NOT_LASTING:
            kept += option
    return kept


def refuse_unknown(args: argparse.Namespace) -> None:
    for word in args.unknown:
        from omk.cli.foreign_flags import INSTEAD

        option = word.partition("=")[0]
        guess = closest(option, sorted(args.known), 0.7)
        advice = INSTEAD.get(option) or did_you_mean(guess, "See omk --help.")
        raise UsageError(f"Unknown option {option}. {advice}")


def options_of(args: argparse.Namespace) -> "SessionOptions":
    from omk.runtime.options import SessionOptions

    return SessionOptions(
        background=args.bg,
        trust=_trust(args),
        settings=_settings(args)
        | _limits(args)
        | ({"fullMessageUpdates": True} if args.full_updates else {}),
        route=args.route,
        model=args.model,
        provider=args.provider,
        thinking=args.thinking,
        api_key=args.api_key,
        models=_names(args.models),
        active_tools=_active_tools(args),
        exclude_tools=_names(args.exclude_tools),
        builtin_tools=not args.no_builtin_tools,
        toolsets=_names(",".join(vars(args)["with"])),
        extensions=args.extension,
        skills=args.skill,
        prompts=args.prompt_template,
        themes=args.theme,
        no_extensions=args.no_extensions,
        no_skills=args.no_skills,
        no_prompts=args.no_prompt_templates,
        no_themes=args.no_themes,
        no_context_files=args.no_context_files,
        system_prompt=args.system_prompt,
        append_system_prompt=args.append_system_prompt,
        persist=not args.no_session,
        session=args.session,
        session_id=args.session_id,
        continue_recent=vars(args)["continue"],
        fork=args.fork,
        session_dir=args.session_dir,
        name=args.name,
    )


def flag_descriptions() -> dict[str, str]:
    """What each flag does, by its long name."""
    return {row[0].split()[-1]: row[2] for rows in _FLAGS.values() for row in rows}


def help_text(flags: Iterable["Flag"], subcommands: dict[str, str]) -> str:
    commands = {name: about for name, (_, about) in SUBCOMMANDS.items() if about} | subcommands
    sections = {"commands": list(commands.items())}
    for title, rows in _FLAGS.items():
        sections[title] = [
            (f"{names.replace(' ', ', ')} {value or ''}", about) for names, value, about in rows
        ]
    sections["from extensions"] = [
        (f"--{f.name}{'' if isinstance(f.default, bool) else ' VALUE'}", f.description)
        for f in flags
    ]
    lines = ["usage: omk [options] [@file ...] [message ...]", "       omk <command> [--help]"]
    for title, pairs in sections.items():
        if pairs:
            lines += ["", f"{title}:", *(f"  {left:<35} {about}" for left, about in pairs)]
    return "\n".join(lines)


def _trust(args: argparse.Namespace) -> bool | None:
    if args.approve:
        return True
    return False if args.no_approve else None


def _active_tools(args: argparse.Namespace) -> list[str] | None:
    if args.no_tools:
        return []
    return None if args.tools is None else _names(args.tools)


def _settings(args: argparse.Namespace) -> dict[str, Any]:
    """A value is JSON, or else plain text."""
    settings = {}
    for given in args.set:
        import json

        key, _, text = given.partition("=")
        if not key.strip() or text.strip() in ("", "null"):
            raise UsageError(f'--set takes KEY=VALUE, as in verify.maxRounds=3, not "{given}".')
        try:
            settings[key.strip()] = json.loads(text)
        except ValueError:
            settings[key.strip()] = text
    return settings


def _limits(args: argparse.Namespace) -> dict[str, Any]:
    limits: dict[str, Any] = {"retry.waitForLimits": True} if args.wait_for_limits else {}
    for name, (units, example) in _UNITS.items():
        if (text := getattr(args, f"max_{name}")) is None:
            continue
        found = re.fullmatch(r"(\$?)(\d{1,12}(?:\.\d*)?|\.\d+)\s*([a-z]?)", text.strip().lower())
        unit = found[1] + found[3] if found else None
        amount = float(found[2]) * units[unit] if found and unit in units else 0
        whole = name in ("tokens", "turns")
        if amount <= 0 or (whole and amount != round(amount)):
            raise UsageError(
                f'--max-{name} takes an amount above 0, such as {example}, not "{text}".'
            )
        limits[f"budget.max{name.title()}"] = round(amount) if whole else amount
    return limits


def _behaviour(name: str, value: str | None) -> dict[str, Any]:
    if value is None:
        return {"action": "store_true"}
    if value.endswith("…"):
        return {"action": "append", "default": []}
    if name in CHOICES:
        return {"choices": CHOICES[name], "type": str.lower}
    return {"nargs": "?", "const": ""} if name == "--list-models" else {}


def _check(args: argparse.Namespace) -> None:
    given = vars(args)
    for group in _EXCLUSIVE:
        both = [
            f"--{key.replace('_', '-')}" for key in group if given[key] not in (None, False, [])
        ]
        if len(both) > 1:
            raise UsageError(f"{both[0]} and {both[1]} cannot be used together. Keep one of them.")


def _unshield(value: Any) -> Any:
    if isinstance(value, list):
        return [_unshield(item) for item in value]
    return value.removeprefix("\0") if isinstance(value, str) else value


def _is_file(word: str) -> bool:
    return word[:1] == "@" and len(word) > 1 and (" " not in word or os.path.lexists(word[1:]))


def _names(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]
