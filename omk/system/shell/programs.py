"""What omk knows of common programs: which run others, which only look, and which write."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property


def _set(names: str) -> frozenset[str]:
    return frozenset(names.split())


_SHELLS = _set("sh bash zsh dash ksh fish su script flock")
_RUNNERS = _SHELLS | _set(
    "timeout time nice nohup stdbuf command builtin noglob xargs env exec sudo doas setsid watch "
    "ionice chrt taskset strace unbuffer busybox coproc parallel find chroot caffeinate npx bunx "
    "uvx"
)
_TASK_RUNNERS = _set("uv poetry pipenv pdm hatch conda bundle npm pnpm yarn")
_MAX_WRAPPED_WORDS = 200
# Each harmless wrapper with its own options, so that an allow rule can look past it.
_HARMLESS = re.compile(
    r"(timeout (-[sk] \w+ |--[a-z-]+(=\w+)? )*[\d.]+[smhd]? |time (-p )?|nice (-n ?-?\d+ )?|nohup "
    r"|stdbuf (-[ioe]\w+ )+|command |builtin |noglob |xargs )(?!-)"
)
_HARMLESS_VARIABLES = re.compile(
    r"CI|DEBUG|LANG|LC_[A-Z]+|TZ|TERM|(NO|FORCE)_COLOR|NODE_ENV|RUST_(LOG|BACKTRACE)|GO(OS|ARCH)"
    r"|CGO_ENABLED|PYTHON(UNBUFFERED|DONTWRITEBYTECODE|HASHSEED)"
)
_PLAIN_ASSIGNMENT = re.compile(r"""\w+=(?P<quote>["']?)[\w./:,=@%+-]*(?P=quote)""")
# Programs that only look, each with the arguments that make it do more.
_READ_ONLY = {
    **dict.fromkeys(
        _set(
            "ls cat head tail wc pwd echo grep egrep fgrep stat which du df cd true false diff cmp "
            "cut tr nl basename dirname realpath readlink uname whoami id sleep tac comm"
        ),
        r"--files0-from",
    ),
    "sort": r"-\w*o|--(o|co|files0)",
    "rg": r"--(pre|hostname-bin)",
    "find": r"-(exec|ok|delete|fprint|fls|files0)",
    "git": r"--(ou|ext-diff|textconv|filters|op|no-index|con)|-\w*O",
}
_READ_ONLY_GIT = _set(
    "status log diff show blame ls-files ls-tree rev-parse grep shortlog describe"
)
_READS_NO_CONTENT = _set("ls echo printf stat test cd basename dirname realpath readlink du which")
_WRITING = _set("rm rmdir mv tee touch truncate chmod chown mkdir shred unlink")
_KEEP_CONTENTS = _set("rm rmdir touch chmod chown mkdir unlink")
_COPYING = _set("cp ln install rsync")
_REWRITING = re.compile(
    r"(?!.* --(check|diff|dry-run|cached|staged)\b)(?:(?P<verb>ruff format|ruff check(?=.* --fix)"
    r"|git (rm|mv|restore|checkout(?=.* -- ))) |(black|isort|rustfmt) "
    r"|(prettier|gofmt|goimports|shfmt|clang-format|eslint) (.* )?(-w|--write|-i|--fix)( |$))"
)
_GENERAL = _RUNNERS | _WRITING | _COPYING | _set("python python3 node perl ruby eval source curl")


@dataclass(frozen=True)
class Word:
    """One word of a command, as written and as the shell would read it."""

    source: str
    value: str | None
    """Without quotes. None if it is not known until the command runs."""
    glob: bool = False

    @property
    def text(self) -> str:
        """Its value if that is known, or else its source."""
        return self.source if self.value is None else self.value


@dataclass
class Command:
    """One simple command: the variables assigned before it, and its words."""

    assigned: list[str]
    words: list[Word]
    assignments: list[str] = field(default_factory=list)
    """The variables with their values, as written."""

    @property
    def program(self) -> str:
        """The first word, without its folder."""
        return self.words[0].text.rpartition("/")[2] if self.words else ""

    @property
    def texts(self) -> set[str]:
        """With and without its quotes."""
        return {" ".join(x.text for x in self.words), " ".join(x.source for x in self.words)}

    @property
    def known_start(self) -> str | None:
        """The text before the first word that could be anything. None if there is no such word."""
        for at, word in enumerate(self.words):
            if word.value is None or (word.glob and at == 0):
                return "".join(f"{x.text} " for x in self.words[:at])
        return None

    @cached_property
    def readings(self) -> list["Command"]:
        """Every command that this one might run, for deny rules. Too many is safer than too few."""
        found = []
        for words in _wrapped(self.words):
            name = words[0].text.rpartition("/")[2]
            found.append(words)
            if words[0].value and name != words[0].value:
                found.append([Word(name, name, words[0].glob), *words[1:]])
            if name == "git":
                found.append([Word(name, name), *_git_arguments(words[1:])])
        return [Command([], words) for words in found]

    def unwrapped(self) -> "Command | None":
        """What an allow rule may match. None if a variable could change its meaning."""
        if not all(map(_HARMLESS_VARIABLES.fullmatch, self.assigned)):
            return None
        words = self.words
        while found := _HARMLESS.match(" ".join(x.source for x in words[:12])):
            more = [Word("…", None)] if found[0] == "xargs " else []
            words = [*words[found[0].count(" ") :], *more]
        return Command([], words)

    def spelled_variables(self) -> str | None:
        """Its assignments as a rule spells them. None if there are none, or one is not plain."""
        if self.assignments and all(map(_PLAIN_ASSIGNMENT.fullmatch, self.assignments)):
            return " ".join(self.assignments)
        return None

    def only_looks(self) -> bool:
        """Whether it is known to change nothing."""
        if not self.words or self.known_start is not None or self.words[0].text not in _READ_ONLY:
            return False
        rest = [x.text for x in self.words[1:]]
        if self.program == "git" and not (rest and rest[0] in _READ_ONLY_GIT):
            return False
        return not any(re.match(_READ_ONLY[self.program], x) for x in rest)

    def operands(self) -> list[Word]:
        """The arguments that may name files, such as `x` in `--file=x` and `@x`."""
        found = []
        for word in self.words[1:]:
            value = re.sub(r"^(--?[\w-]+=|[io]f=)?@?", "", word.value or "")
            if value and not value.startswith("-"):
                found.append(Word(word.source, value, word.glob))
        return found

    def files_read(self) -> list[Word]:
        """The arguments that may name files which it reads."""
        names_only = self.program in _READS_NO_CONTENT or "check-ignore" in (
            x.text for x in self.words[:2]
        )
        return [] if names_only else self.operands()

    def files_written(self) -> list[Word]:
        """The arguments that may name files which it changes."""
        in_place = any(re.match(r"-\w*i|--in-place", x.text) for x in self.words[1:])
        if self.program in _WRITING or (self.program in ("sed", "perl") and in_place):
            return self.operands()
        if self.program == "dd":
            return [x for x in self.operands() if x.source.startswith("of=")]
        return self.operands()[-1:] if self.program in _COPYING else []

    def files_rewritten(self) -> list[Word]:
        """What a formatter, or one of git's file commands, is told to change."""
        found = _REWRITING.match(" ".join(x.text for x in self.words))
        if not found:
            return []
        operands = self.operands()
        return operands[1:] if found["verb"] else operands  # a subcommand is no file

    def files_filled(self) -> list[Word]:
        """The arguments that may name files which get new contents, other than by formatting."""
        if self.program in _KEEP_CONTENTS:
            return []
        named = self.files_rewritten() if self.program == "git" else self.files_written()
        removed = self.files_removed()
        return [x for x in named if x not in removed]

    def files_formatted(self) -> list[Word]:
        """What a formatter is told to change, and may well leave as it is."""
        return [] if self.program == "git" else self.files_rewritten()

    def files_copied(self) -> list[Word]:
        """The sources, and last their target."""
        return self.operands() if self.program in _COPYING or self.program == "mv" else []

    def files_removed(self) -> list[Word]:
        """The arguments that name what it removes or moves away."""
        program, operands = self.program, self.operands()
        if program == "git" and (rewritten := self.files_rewritten()):
            program, operands = self.words[1].text, rewritten
        return {"rm": operands, "mv": operands[:-1]}.get(program, [])

    def pattern(self) -> str | None:
        """What a rule that allows this command from now on should say."""
        if not self.words or self.words[0].value is None:
            return None
        texts = [x.text for x in self.words]
        size = 3 if texts[1:2] in (["run"], ["exec"], ["-m"]) else 2
        narrow = all(re.fullmatch(r"[a-z][\w:-]*|-m", x) for x in texts[1:size])
        if narrow and len(texts) >= size and (self.program not in _GENERAL or size == 3):
            return None if "*" in texts[0] else f"{' '.join(texts[:size])} *"
        return self.exact()

    def exact(self) -> str | None:
        """What a rule for just this command should say."""
        exact = " ".join(x.source for x in self.words)
        return exact if self.known_start is None and not re.search(r"\*|\s\s|\n", exact) else None


def inner_code(command: Command) -> Iterator[str | None]:
    """Shell code that the command hands to another shell. None for code that cannot be seen."""
    if _runs_others(command.words) and len(command.words) > _MAX_WRAPPED_WORDS:
        yield None
    for words in _wrapped(command.words):
        name, rest = words[0].text.rpartition("/")[2], words[1:]
        plain = [x for x in rest if not x.text.startswith("-")]
        if name in ("eval", "watch"):
            code = [x for x in plain if not x.text.isdigit()] if name == "watch" else rest
            yield None if any(x.value is None for x in code) else " ".join(x.text for x in code)
        elif name == "trap":
            yield from (x.value for x in plain[:1])
        elif name == "env" and any(re.match(r"-\w*S|--sp", x.text) for x in rest[:3]):
            yield None
        elif name in _SHELLS or name in ("source", "."):
            at = next((n for n, x in enumerate(rest) if re.fullmatch(r"-\w*c\w*", x.text)), None)
            if at is not None:
                yield from (x.value for x in rest[at + 1 :] if not x.text.startswith("-"))
            elif name != "." or words is command.words:
                script = plain[0].value if plain else None
                if not script or script.startswith("/dev/") or any(x.text == "-s" for x in rest):
                    yield None


def _runs_others(words: list[Word]) -> bool:
    texts = [x.text for x in words[:2]]
    name = texts[0].rpartition("/")[2] if texts else ""
    return name in _RUNNERS or (name in _TASK_RUNNERS and texts[1:] in (["run"], ["exec"]))


def _wrapped(words: list[Word]) -> Iterator[list[Word]]:
    """The command, and under a wrapper each of its tails: no wrapper's options need be known."""
    if words:
        yield words
    if not _runs_others(words):
        return
    words = words[:_MAX_WRAPPED_WORDS]
    if any(x.text in ("xargs", "parallel") for x in words):
        words = [*words, Word("…", None)]
    ends = [n for n, x in enumerate(words) if x.value in (";", "+")]
    named = words[0].text == "find"
    for at, word in enumerate(words[1:], 1):
        if word.text in ("-exec", "-execdir", "-ok", "-okdir") or _runs_others(words[at - 1 :]):
            named = words[at - 1].text == "find"
        # Once a program is named, an unknown word is its argument, not another program.
        if (word.value is not None and not word.glob) or not named:
            yield words[at : next((n for n in ends if n > at), None)]
        named |= word.value is not None and not re.match(r"[-\d]|\w+=|run$|exec$", word.text)


def _git_arguments(words: list[Word]) -> list[Word]:
    """Without the options that come before the subcommand."""
    at = 0
    while at < len(words) and words[at].text.startswith("-"):
        at += 2 if words[at].text in ("-C", "-c", "--git-dir", "--work-tree", "--namespace") else 1
    return words[at:]
