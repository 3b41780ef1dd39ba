"""The second experiment: do the new tests fail on the code as it was?"""

import os
import re
import shlex

from msgspec.structs import replace

from omk.api import OmkError
from omk.api.services.verify import Check, Evidence, NewTests

from ..checks import results
from ..testside import names, selection
from ..testside.inline_python import EXAMPLES_PREFIX
from .runner import ExperimentRunner, Finding, as_reason

_CARRIER = re.compile(rf"{EXAMPLES_PREFIX}\d+_")
_UNTOLD = "the check fails on the old code without them too, and does not say which tests fail"


async def try_new_tests(runner: ExperimentRunner) -> Finding[NewTests]:
    if not runner.split.added.files:
        return Finding[NewTests]("none")
    tests, _ = await runner.steps()
    if not tests:
        return Finding[NewTests]("unknown", "no check runs tests")
    if not runner.split.has_code_changes:
        return Finding[NewTests]("vacuous")
    try:
        with runner.showing("Checking the new tests against the old code"):
            outcome = await _run_on_old_code(runner, tests)
            if outcome == "proven":
                await runner.require_faithful_copy(tests)
    except OmkError as error:
        return Finding[NewTests]("unknown", as_reason(error))
    return Finding[NewTests](outcome, _UNTOLD if outcome == "unknown" else None)


async def old_code_with_new_tests(runner: ExperimentRunner) -> str:
    split = runner.split
    trees = runner.trees
    return await runner.mix(trees.old, trees.new, split.tests | split.machinery, split.new_tests)


async def _run_on_old_code(runner: ExperimentRunner, tests: list[Check]) -> NewTests:
    checks = [replace(x, command=selection.reporting_every_failure(x.command)) for x in tests]
    tree = await old_code_with_new_tests(runner)
    outcome: NewTests = "vacuous"
    for check, result in zip(checks, await runner.run(checks, tree), strict=True):
        if not result.passed:
            found = await _whose_failure(runner, check, result) or await _alone(runner, check, tree)
            if found == "proven":
                return found
            if found == "unknown":
                outcome = found
    return outcome


async def _whose_failure(
    runner: ExperimentRunner, check: Check, result: Evidence
) -> NewTests | None:
    """The old code usually fails old tests too, so a failure alone proves nothing.

    None if the runner's output does not tell.
    """
    added = runner.split.added
    failed = {_CARRIER.sub("", name) for name in results.failed_tests(result)}
    new_names = {*added.names, *added.files, *map(names.base_name, added.files)}
    if any(name in new_names or names.base_name(name) in new_names for name in failed):
        return "proven"
    if results.found_no_tests(result):
        return "unknown"
    before = await runner.run_before(check)
    if before.passed or results.found_no_tests(before) or failed - results.failed_tests(before):
        return "proven"
    more_pass = results.passed_count(result) > results.passed_count(before)
    names_each_example = "Failed example:" in result.output  # doctest counts no passes
    return "vacuous" if failed and (more_pass or names_each_example) else None


async def _alone(runner: ExperimentRunner, check: Check, tree: str) -> NewTests:
    """Run the new test files with the old ones out of the way."""
    files = runner.split.added.files
    if any(runner.split.changes[path] != "added" for path in files):
        return "unknown"
    others = []
    if all(names.suffix(path) == ".sh" for path in files):
        root = await runner.snapshots.root()
        scripts = [os.path.relpath(root / path, runner.ctx.cwd.resolve()) for path in files]
        check = replace(check, command=" && ".join(f"bash {shlex.quote(x)}" for x in scripts))
    else:
        code = filter(names.is_code, await runner.snapshots.files(tree))
        others = [path for path in code if names.is_single_test(path) and path not in files]
        if not others:
            return "unknown"
    [on_old_code] = await runner.run([check], await runner.emptied(tree, others))
    if on_old_code.passed:
        return "vacuous"
    # They may need the old tests, or the check's own way to run them, and then always fail.
    [on_new_code] = await runner.run([check], await runner.emptied(runner.trees.new, others))
    return "proven" if on_new_code.passed else "unknown"
