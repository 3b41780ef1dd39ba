"""Works out what a package loads, runs and costs, and what omk leaves out. Nothing is run."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec import Struct

from omk.config.files.frontmatter import MarkdownFile
from omk.config.files.jsonfile import read_json
from omk.config.packages.package import Package
from omk.config.packages.parts import PackagePart, PartReview
from omk.config.paths import short_path
from omk.config.resources.instructions import mentions
from omk.config.resources.skills import listed_row, load_skill
from omk.config.resources.source import KINDS, Diagnostic, Kind, Source
from omk.config.resources.templates import load_template
from omk.errors import OmkError
from omk.system.text import one_line, plural

Reviewers = Mapping[str, Callable[[PackagePart], PartReview]]
"""By kind: the function of the extension that reads it."""

_NOUNS: dict[Kind, str] = {
    "extensions": "extension",
    "skills": "skill",
    "prompts": "prompt",
    "themes": "theme",
    "agents": "agent",
    "workflows": "workflow",
    "hooks": "hook",
    "mcp": "MCP server",
    "lsp": "language server",
    "bin": "program",
}
# The keys of front matter with which a skill, command or role runs something while it is in use.
_EMBEDDED: dict[str, Kind] = {"hooks": "hooks", "mcp": "mcp", "mcpservers": "mcp"}


class PackageReview(Struct):
    """The sum of the reviews of a package's parts."""

    package: Package
    names: dict[Kind, list[str]] = {}
    switched_off: dict[Kind, int] = {}
    runs: list[str] = []
    problems: list[str] = []
    prompts: dict[Kind, str] = {}
    """By kind: the text that it adds to every request."""
    tool_prefixes: list[str] = []

    @property
    def is_empty(self) -> bool:
        return not any(self.names.values()) and not self.switched_off

    @property
    def summary(self) -> str:
        """Such as "2 skills (1 off), 1 hook"."""
        counts = []
        for kind in KINDS:
            off = self.switched_off.get(kind, 0)
            if count := len(self.names.get(kind, ())) + off:
                counts.append(plural(count, self.noun(kind)) + (f" ({off} off)" if off else ""))
        return ", ".join(counts) or "nothing that omk can load"

    def noun(self, kind: Kind) -> str:
        return "command" if kind == "prompts" and self.package.plugin_name else _NOUNS[kind]

    def relative(self, text: str) -> str:
        """A message with the package's files named from its top."""
        top = f"{short_path(self.package.folder)}/"
        return text.replace(f"{top}.omk.json", "its marketplace entry").replace(top, "")

    def add(self, kind: Kind, part: PartReview) -> None:
        self.names.setdefault(kind, []).extend(part.names)
        self.runs += [self.relative(x) for x in part.runs]
        self.problems += part.problems
        self.prompts[kind] = self.prompts.get(kind, "") + part.prompt
        self.tool_prefixes += part.tool_prefixes


def review_package(package: Package, reviewers: Reviewers) -> PackageReview:
    review = PackageReview(package)
    for kind in KINDS:
        sources = package.sources(kind)
        if off := sum(not x.enabled for x in sources):
            review.switched_off[kind] = off
        if kind in _OWN_REVIEWERS:
            for source in (x for x in sources if x.enabled):
                review.add(kind, _review_resource(kind, source))
        else:
            for part in package.parts(kind):
                review.add(kind, _review_part(part, reviewers))
        if kind in ("skills", "prompts", "agents"):
            for part in package.parts(kind):
                for embedded in _embedded_parts(part):
                    found = _review_part(embedded, reviewers)
                    review.runs += [
                        review.relative(f"With {short_path(part.path)}: {x}") for x in found.runs
                    ]
                    review.problems += found.problems
    review.runs = list(dict.fromkeys(review.runs))
    found_in_files = [x.message for x in package.problems]
    review.problems = list(dict.fromkeys([*found_in_files, *package.left_out(), *review.problems]))
    return review


def missing_dependencies(package: Package, installed: Iterable[Package]) -> list[str]:
    """A sentence for each plug-in that it needs, and that is absent or switched off."""
    present = {name for x in installed if x.entry.enabled for name in (x.name, x.plugin_name)}
    needed = package.layout.dependencies if package.layout else []
    return [
        f"{package.name} needs the plug-in {one_line(name)}. Install it, or switch it on."
        for name in needed
        if name not in present
    ]


def needs_reviewers(package: Package) -> bool:
    """False if omk's core can review it alone, which spares loading the extensions."""
    return bool(package.plugin_name) or any(
        kind not in _OWN_REVIEWERS or (kind != "extensions" and any(_embedded_parts(part)))
        for kind in KINDS
        for part in package.parts(kind)
    )


def _review_part(part: PackagePart, reviewers: Reviewers) -> PartReview:
    where = short_path(part.path)
    if part.kind not in reviewers:
        problem = f"{where} was not checked: the extension that reads it did not load."
        return PartReview(runs=[f"All that {where} names"], problems=[problem])
    try:
        return reviewers[part.kind](part)
    except OmkError as error:
        return PartReview(problems=[str(error)])


def _review_resource(kind: Kind, source: Source) -> PartReview:
    try:
        return _OWN_REVIEWERS[kind](source)
    except OmkError as error:
        return PartReview(problems=[str(error)])


def _review_extension(source: Source) -> PartReview:
    code = source.entry_point or short_path(source.path)
    return PartReview(names=[source.path.stem], runs=[f"Python code, inside omk: {code}"])


def _review_skill(source: Source) -> PartReview:
    notes: list[Diagnostic] = []
    skill = load_skill(source, notes)
    row = f"{listed_row(skill)}\n" if skill.for_model else ""
    return PartReview(
        names=[skill.name], prompt=row, problems=_unused(notes), runs=_when_typed(source)
    )


def _review_template(source: Source) -> PartReview:
    notes: list[Diagnostic] = []
    name = load_template(source, notes).name
    return PartReview(names=[name], problems=_unused(notes), runs=_when_typed(source))


def _unused(notes: list[Diagnostic]) -> list[str]:
    """The others, such as one on a long description, are about a file that works as it is."""
    return [x.message for x in notes if x.type == "unused"]


def _when_typed(source: Source) -> list[str]:
    """What a command lets the model run without the usual question, and the files it attaches."""
    file = MarkdownFile.read(source.path)
    lines = []
    if shell := [x for x in file.items("allowed-tools") if "bash" in x.lower()]:
        lines.append(f"With {short_path(source.path)}, unasked: {', '.join(shell)}")
    # Which of them exist depends on the project. A bare word is more likely a person's name.
    words = mentions(file.body) if source.from_claude else []
    if files := [x for word in words if re.search(r"[./]\w", x := word.rstrip(".,;:!?)"))]:
        lines.append(f"With {short_path(source.path)}, sent to the model: {', '.join(files)}")
    return lines


_OWN_REVIEWERS: dict[Kind, Callable[[Source], PartReview]] = {
    "extensions": _review_extension,
    "skills": _review_skill,
    "prompts": _review_template,
    "themes": lambda source: PartReview(names=[source.path.stem]),
}


def _embedded_parts(part: PackagePart) -> Iterator[PackagePart]:
    """The hooks and servers in a Markdown file's front matter, or in a skill's mcp.json."""
    if part.path.suffix.lower() != ".md" or (part.kind == "agents" and part.plugin):
        return
    try:
        file = MarkdownFile.read(part.path)
        tables = [(kind, file.nested(key)) for key, kind in _EMBEDDED.items()]
        if part.kind == "skills":
            beside = read_json(part.path.with_name("mcp.json"))
            tables.append(("mcp", beside.get("mcpServers", beside)))
    except OmkError:  # what cannot be read cannot run either
        return
    for kind, value in tables:
        for table in value if isinstance(value, list) else [value]:
            if table and isinstance(table, dict):
                yield PackagePart(kind=kind, path=part.path, value=table, variables=part.variables)


def runs_text(package: Package, runs: list[str]) -> str:
    """What the user is shown before a package is installed."""
    # Escaped, so that no line break or control character can hide a part of a command.
    lines = ("".join(x if x.isprintable() else ascii(x)[1:-1] for x in line) for line in runs)
    return "\n  ".join([f"{package.label} runs these, with your rights:", *lines])
