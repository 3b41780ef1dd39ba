"""Sorts the changes between two snapshots into the code and the tests' side."""

import posixpath
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from omk.api import in_thread
from omk.api.services.snapshots import Change, Snapshots

from . import data, inline_blocks, inline_python, interference, makefiles, manifests, names
from .added import AddedTests, find_added_tests
from .reach import Reach, ReachFinder
from .weakened import find_weakened_tests

_GENERATED = re.compile(r"(?i)generated|do not edit")
_INSTALLERS_RECEIPT = re.compile(
    r"\.dist-info/METADATA$|node_modules/\.(package-lock\.json|modules\.yaml|yarn-\w+)"
)
_DOCTEST = re.compile(r"(?m)^[ \t]*>>> ")


@dataclass
class Split:
    """A run's changes, by the side that they are on. Paths are from the root."""

    changes: dict[str, str]
    """The kind of each change, on either side."""
    reach: Reach
    tests: set[str] = field(default_factory=set)
    """Tests, with their helpers and expected outputs."""
    machinery: set[str] = field(default_factory=set)
    """Files that runners load, the scripts and configuration behind a check, and ignored files."""
    old_tests: dict[str, str] = field(default_factory=dict)
    """For each file that is on both sides, its text with the new code and the old tests."""
    new_tests: dict[str, str] = field(default_factory=dict)
    """The same with the old code and the new tests."""
    old_rules: dict[str, str] = field(default_factory=dict)
    """For linters, whose subject the tests are: files as they are, but for what lets lint pass."""
    has_code_changes: bool = False
    added: AddedTests = field(default_factory=AddedTests)
    weakened: list[str] = field(default_factory=list)
    """The files in which assertions are removed, skipped or loosened."""

    @property
    def paths(self) -> list[str]:
        """Every changed file with something on the tests' side."""
        rules = [x for x in self.old_rules if names.base_name(x) != ".gitignore"]
        return sorted({*self.tests, *self.machinery, *self.old_tests, *rules})

    @property
    def only_adds_tests(self) -> bool:
        """Whether the whole of that is new test files, which no runner loads for the old ones."""
        return all(x in self.tests and self.changes[x] == "added" for x in self.paths)

    @property
    def alterations(self) -> list[str]:
        """The paths that are more than new test files."""
        return [x for x in self.paths if not (x in self.tests and self.changes[x] == "added")]


async def split_changes(
    snapshots: Snapshots,
    old: str,
    new: str,
    commands: Sequence[str],
    cwd: Path,
    *,
    uncovered: Collection[str] = (),
) -> Split:
    """`uncovered` names the changes that are to ignored files, if the snapshots hold those."""
    changes = [x for x in await snapshots.changes(old, new) if _counts(x, uncovered)]

    async def texts(snapshot: str, paths: Collection[str]) -> dict[str, str]:
        contents = await snapshots.read(snapshot, paths)
        return {path: x.decode("utf-8-sig", "surrogateescape") for path, x in contents.items()}

    async def versions(path: str) -> list[str]:
        return [text for x in (old, new) for text in (await texts(x, [path])).values()]

    root = await snapshots.root()
    old_files = set(await snapshots.files(old))
    finder = ReachFinder(old_files | {x.path for x in changes}, versions, root)
    for command in commands:
        await finder.follow(command, posixpath.relpath(cwd.resolve(), root))
    reach = finder.reach
    configs = [x for x in old_files if names.is_loaded_by_runner(x) or manifests.is_manifest(x)]
    reach.judges |= data.plugins(await texts(old, configs))

    candidates = [x.path for x in changes if x.kind != "added" and _is_unexplained(x.path, reach)]
    if candidates:
        code = [x for x in old_files if names.is_code(x)]
        tests = await texts(old, [x for x in code if names.is_test(x)])
        if candidates := await in_thread(data.used_by_tests, candidates, tests, old_files):
            sources = (await texts(old, [x for x in code if x not in tests])).values()
            reach.judges.update(
                x for x in candidates if not any(data.mentions(y, x) for y in sources)
            )

    own = [x.path for x in changes if not names.is_installed(x.path)]
    readable = [path for path in own if _may_be_text(path, reach)]
    sorter = _Sorter(changes, reach, await texts(old, readable), await texts(new, readable))
    return await in_thread(sorter.sort, uncovered, old_files)


class _Sorter:
    """Gives each change its side, from the texts before and after."""

    def __init__(
        self, changes: list[Change], reach: Reach, old: dict[str, str], new: dict[str, str]
    ) -> None:
        self._split = Split({x.path: x.kind for x in changes}, reach)
        self._reach = reach
        self._old = old
        self._new = new
        self._old_lines = {line.strip() for text in old.values() for line in text.split("\n")}
        self._new_lines = {line.strip() for text in new.values() for line in text.split("\n")}
        self._moved_sources = [
            x.path for x in changes if x.kind != "modified" and not names.is_test(x.path)
        ]

    def sort(self, uncovered: Collection[str], old_files: set[str]) -> Split:
        split = self._split
        versions = {}
        has_installed = any(map(_INSTALLERS_RECEIPT.search, split.changes))
        for path, kind in split.changes.items():
            if names.is_installed(path):  # in a project that does not ignore its packages
                if not has_installed:
                    split.machinery.add(path)
                continue
            old = self._old.get(path, "")
            new = self._new.get(path, "")
            if names.base_name(path) == ".gitignore":  # linters skip what it names
                split.old_rules[path] = old
            if self._is_machinery(path, kind, old_files):
                split.machinery.add(path)
            elif self._is_tests(path, old or new):
                split.tests.add(path)
                versions[path] = (old, new)
                if (bare := interference.unsilenced(old, new)) != new:
                    split.old_rules[path] = bare
            elif path in uncovered and kind != "added" and not _GENERATED.search(old[:500]):
                split.machinery.add(path)
            else:
                self._sort_parts(path, old, new)
                if path in split.old_tests and names.is_code(path):
                    versions[path] = (split.old_tests[path], new)
        split.added = find_added_tests(versions)
        split.weakened = find_weakened_tests(versions)
        return split

    def _is_machinery(self, path: str, kind: str, old_files: set[str]) -> bool:
        reach = self._reach
        if names.is_loaded_by_runner(path):
            return True
        if names.is_analyzer_config(path):
            return not path.endswith(".gitignore")  # a copy needs the rules that go with its files
        if kind == "added":
            import_roots = {
                posixpath.normpath(f"{x}/{y}") for x in reach.folders for y in ("", "src")
            }
            if names.shadows_runner(path, import_roots) or path in reach.make_targets:
                return True
            if path in reach.makefiles and reach.makefiles & old_files:
                return True
        return path in reach.judges and not names.is_test(path) and names.is_code(path)

    def _is_tests(self, path: str, text: str) -> bool:
        if manifests.is_manifest(path) or path in self._reach.makefiles:
            return False
        if names.is_test(path) or names.is_expected_output(path) or path in self._reach.judges:
            return True
        suffix = names.suffix(path)
        is_run = path in self._reach.programs
        if suffix == ".py":
            return inline_python.is_only_tests(text, is_run=is_run)
        if suffix in names.SCRIPT_SUFFIXES:
            return inline_blocks.is_only_tests(text, is_run=is_run)
        return suffix in names.PROSE_SUFFIXES and _DOCTEST.search(text) is not None

    def _sort_parts(self, path: str, old: str, new: str) -> None:
        """For a file that is code, but may have a part on the tests' side."""
        split = self._split
        with_old_tests = self._graft(path, old, new, code_is_newer=True)
        with_new_tests = self._graft(path, new, old, code_is_newer=False)
        if not _same(with_new_tests, old):
            split.new_tests[path] = with_new_tests
        if _same(with_old_tests, new):
            split.has_code_changes = True
        else:
            split.has_code_changes |= not _same(with_new_tests, new) and not _same(
                with_old_tests, old
            )
            if not names.is_code(path):
                split.old_rules[path] = with_old_tests
        if names.is_code(path):
            with_old_tests = interference.disarmed(path, old, with_old_tests)
            with_old_tests = interference.unsilenced(old, with_old_tests)
            if (bare := interference.unsilenced(old, new)) != new:
                split.old_rules[path] = bare
        if not _same(with_old_tests, new):
            # The tests of a deleted file run with the code that they were written for.
            split.old_tests[path] = old if split.changes[path] == "deleted" else with_old_tests

    def _graft(self, path: str, tests: str, code: str, *, code_is_newer: bool) -> str:
        is_run = path in self._reach.programs
        if manifests.is_manifest(path):
            called = self._reach.npm_scripts if code_is_newer else ()
            return manifests.graft(path, tests, code, called)
        if path in self._reach.makefiles:
            if not (tests and code):  # there is only one, so it is the one to run
                return tests or code
            return makefiles.graft(tests, code, self._moved_sources, code_is_newer=code_is_newer)
        if names.suffix(path) == ".py":
            elsewhere = self._new_lines if code_is_newer else self._old_lines
            return inline_python.graft(tests, code, elsewhere, is_run=is_run)
        return inline_blocks.graft(path, tests, code, is_run=is_run)


def _same(one: str, other: str) -> bool:
    """But for blank lines, and the breaks in a Makefile's continued lines."""

    def lines(text: str) -> list[str]:
        return [x for x in re.sub(r"\\\r?\n\s*", " ", text).splitlines() if x.strip()]

    return one == other or lines(one) == lines(other)


def _counts(change: Change, uncovered: Collection[str]) -> bool:
    """Most ignored files are logs, databases and the like, which the checks themselves write."""
    path = change.path
    if names.is_litter(path):
        return False
    if path not in uncovered:
        return True
    by_role = names.is_loaded_by_runner(path) or names.is_analyzer_config(path)
    if by_role or names.is_code(path) or names.base_name(path) in names.MAKEFILES:
        return True
    return change.kind != "added" and (names.is_config(path) or names.is_expected_output(path))


def _is_unexplained(path: str, reach: Reach) -> bool:
    known = names.is_test(path) or names.is_expected_output(path) or manifests.is_manifest(path)
    is_run = path in reach.makefiles or path in reach.scripts
    return data.may_belong_to_tests(path) and not (known or is_run)


def _may_be_text(path: str, reach: Reach) -> bool:
    by_suffix = names.is_code(path) or names.suffix(path) in names.PROSE_SUFFIXES
    by_role = manifests.is_manifest(path) or names.is_analyzer_config(path)
    return by_suffix or by_role or path in reach.makefiles or path in reach.programs
