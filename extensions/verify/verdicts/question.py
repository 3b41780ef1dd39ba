"""Asks the user whether a run may change the tests."""

from omk.api import Choice, Context, Document, Picker, listed
from omk.api.services.snapshots import Snapshots
from omk.api.services.verify import Verdict

from ..checks import failures

_MAX_NAMED_FILES = 10


async def user_accepts(verdict: Verdict, snapshots: Snapshots, ctx: Context) -> bool:
    """Show the diff of the tests' side, and ask. False where nobody is there to answer."""
    if not (ctx.ui.interactive and verdict.snapshot):
        return False
    if verdict.original_tests == "failed":
        title = "The checks pass only with these changes to the tests. Accept them?"
    elif verdict.original_tests in ("passed", "unchanged"):
        title = "The tests catch less with these changes. Accept them?"
    else:
        title = "omk could not check these changes against the original tests. Accept them?"
    shown = [x for x in verdict.test_changes if x in verdict.changes]
    diff = await snapshots.diff(verdict.base, verdict.snapshot, shown) if shown else ""
    unseen = [x for x in verdict.test_changes if x not in verdict.changes]
    files = listed(unseen, _MAX_NAMED_FILES)
    message = Document(diff, "diff") if diff else Document(f"Edited, and in no diff: {files}")
    if diff and unseen:
        title += f" Also edited: {listed(unseen, 1)}"
    choices = [
        Choice("reject", "No, the work is not verified", key="n"),
        Choice("accept", "Yes, the tests were meant to change", key="y"),
        Choice("why", "Show why"),
    ]
    reason = verdict.original_tests_reason or verdict.reason
    why = failures.describe(verdict.original_failures) or f"{reason}."
    await ctx.publish("user:question", title)
    picker = Picker(title=title, choices=lambda: choices, message=message, question=True)
    while (answer := await ctx.ui.pick(picker)) == "why":
        await ctx.ui.show("With the tests as they were", Document(why, "markdown"))
    return answer == "accept"
