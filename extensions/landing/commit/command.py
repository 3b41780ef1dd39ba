"""The /commit command: its warnings, its questions and its message."""

from omk.api import (
    Choice,
    Context,
    CustomMessage,
    Document,
    Extension,
    OmkError,
    Picker,
    Stopped,
    UsageError,
    listed,
    one_line,
    plural,
)
from omk.api.services.snapshots import OwnEdit, OwnEdits, Snapshots
from omk.api.services.verify import Verify

from ..command_line import MAX_NAMED, answer, parse, require_idle, required
from ..drafting import draft_message
from ..evidence import doubt_about_checks
from ..repository import COMMIT_HOOKS, Repository
from ..secrets import ALLOW_SECRETS, files_with_secrets, message_with_secret, stop_for_secrets
from .committing import make_commit, planned_tree
from .plan import CommitPlan, plan_commit

_WITH_UNSURE = "--with-unsure"
_WITHOUT_UNSURE = "--without-unsure"
_OPTIONS = ("--yes", "--whole", _WITH_UNSURE, _WITHOUT_UNSURE, ALLOW_SECRETS)
_UNSENT = "commit.message"
"""The entry that keeps a message whose commit failed."""


async def run_commit(omk: Extension, args: str, ctx: Context) -> None:
    options, message = parse("commit", args, _OPTIONS)
    if {_WITH_UNSURE, _WITHOUT_UNSURE} <= options:
        raise UsageError(f"/commit takes {_WITH_UNSURE} or {_WITHOUT_UNSURE}, but not both.")
    require_idle(ctx)
    repository = await Repository.of_session(ctx)
    await repository.require_trust(COMMIT_HOOKS)
    await repository.require_no_operation()
    snapshots = required(omk.service(Snapshots), "checkpoints")
    if await snapshots.root() != repository.root:
        raise OmkError("This session's changes are not recorded from the top of the repository.")
    await Commit(repository, snapshots, omk.service(Verify), options, ctx).run(message)


class Commit:
    """One use of /commit."""

    def __init__(
        self,
        repository: Repository,
        snapshots: Snapshots,
        verify: Verify | None,
        options: set[str],
        ctx: Context,
    ) -> None:
        self._repository = repository
        self._snapshots = snapshots
        self._verify = verify
        self._options = options
        self._ctx = ctx
        self._asks = ctx.ui.interactive and "--yes" not in options

    async def run(self, message: str) -> None:
        ctx, repository = self._ctx, self._repository
        own = await self._snapshots.own_edits()
        edits, plan = await self._chosen(own.edits)
        await self._require_committable(plan, own)
        old, new = await repository.head_tree(), await planned_tree(repository, plan)
        if ALLOW_SECRETS not in self._options:
            places = await files_with_secrets(await repository.diff(old, new), ctx)
            await stop_for_secrets(places, "Commit", ctx, asks=self._asks)
        branch = await repository.branch()
        warnings = await self._warnings(plan, branch)
        if not message:
            message = await self._message(plan, old, new, branch, warnings)
        elif not (warnings and self._asks):
            self._warn(warnings)
        elif not await ctx.ui.confirm("Commit anyway?", "\n".join(warnings)):
            message = ""
        if not message:
            ctx.ui.notify("Nothing was committed.")
            return
        ctx.store(_UNSENT, message)
        if ALLOW_SECRETS not in self._options:
            places = message_with_secret(message, ctx)
            await stop_for_secrets(places, "Commit", ctx, asks=self._asks)
        await ctx.occupy("Committing", lambda: self._commit(edits, plan, branch, message))
        ctx.store(_UNSENT, None)
        await self._report(plan, old, branch)

    async def _plan(self, edits: list[OwnEdit]) -> CommitPlan:
        return await plan_commit(self._repository, edits, whole="--whole" in self._options)

    async def _chosen(self, edits: list[OwnEdit]) -> tuple[list[OwnEdit], CommitPlan]:
        """The edits that are the session's. The user may have saved a file during a command."""
        ctx = self._ctx
        plan = await ctx.occupy("Finding the session's changes", lambda: self._plan(edits))
        sure = [edit for edit in edits if edit.sure]
        unsure = {edit.path for edit in edits if not edit.sure} & {*plan.files, *plan.tangled}
        if not unsure:
            return edits, plan
        careful = await self._plan(sure)
        unsure = {
            path
            for path in unsure
            if (plan.files.get(path), path in plan.tangled)
            != (careful.files.get(path), path in careful.tangled)
        }
        if not unsure:  # those changes are in an earlier commit
            return edits, plan
        text = f"Changed while a command of the model's ran: {listed(sorted(unsure), MAX_NAMED)}."
        if _WITH_UNSURE in self._options:
            ctx.ui.notify(f"{text} That counts as the session's work.")
            return edits, plan
        if _WITHOUT_UNSURE in self._options:
            ctx.ui.notify(f"{text} That stays uncommitted.")
            return sure, careful
        if not self._asks:
            raise OmkError(
                f"Nothing was committed. {text} That may be your own work. /commit {_WITH_UNSURE} "
                f"commits it too, and /commit {_WITHOUT_UNSURE} leaves it out."
            )
        choices = [Choice(True, "Yes, commit those too"), Choice(False, "No, I made those changes")]
        picker = Picker(
            title="Did the command make these changes?",
            choices=lambda: choices,
            message=Document(text),
            question=True,
        )
        if (by_command := await ctx.ui.pick(picker)) is None:
            raise Stopped
        return (edits, plan) if by_command else (sure, careful)

    async def _require_committable(self, plan: CommitPlan, own: OwnEdits) -> None:
        if plan.tangled:
            raise OmkError(
                "Nothing was committed: the session's lines and yours cannot be told apart in "
                f"{listed(plan.tangled, MAX_NAMED)}. /commit --whole commits the session's files "
                "with your changes in them."
            )
        missed = sorted(set(own.missed) & set(await self._repository.uncommitted()))
        gap = None
        if missed:
            gap = f"The changes to {listed(missed, MAX_NAMED)} were not recorded."
        elif not own.complete:
            gap = "Some of the session's changes were not recorded."
        if not plan.files:
            raise OmkError(
                " ".join(filter(None, [gap, _nested(plan)]))
                or "Nothing to commit: this session has no changes that are not committed."
            )
        if gap and not (self._asks and await self._ctx.ui.confirm("Commit the rest?", gap)):
            raise OmkError(f"Nothing was committed. {gap} Commit with git instead.")

    async def _warnings(self, plan: CommitPlan, branch: str | None) -> list[str]:
        detached = "HEAD is detached, so the commit will be on no branch."
        may_fail = self._asks or "--yes" in self._options
        doubt = await doubt_about_checks(self._verify, self._ctx, may_fail=may_fail)
        return list(filter(None, [doubt, None if branch else detached, _nested(plan)]))

    def _warn(self, warnings: list[str]) -> None:
        for warning in warnings:
            self._ctx.ui.notify(warning, "warning")

    async def _message(
        self, plan: CommitPlan, old: str, new: str, branch: str | None, warnings: list[str]
    ) -> str:
        """Empty if the user gives up."""
        ctx = self._ctx
        unsent = next(reversed(ctx.stored(_UNSENT)), None)
        draft = unsent if self._asks and isinstance(unsent, str) else ""
        try:
            draft = draft or await ctx.occupy(
                "Drafting a commit message", lambda: draft_message(self._repository, old, new, ctx)
            )
        except Stopped:
            raise
        except OmkError as error:
            problem = f"No message could be drafted. {error}"
            if not self._asks:
                raise OmkError(f"{problem} Give one: /commit MESSAGE") from None
            warnings = [problem, *warnings]
        if self._asks:
            ctx.ui.notify(f"To commit: {listed(sorted(plan.files), MAX_NAMED)}")
        self._warn(warnings)
        if not self._asks:
            return draft
        title = f"Commit {plural(len(plan.files), 'file')} to {branch or 'the detached HEAD'}"
        return (await ctx.ui.editor(title, draft) or "").strip()

    async def _commit(
        self, edits: list[OwnEdit], plan: CommitPlan, branch: str | None, message: str
    ) -> None:
        repository = self._repository
        # The user may have worked on while a question was open.
        await repository.require_no_operation()
        now = await self._plan(edits)
        if _contents(now) != _contents(plan) or await repository.branch() != branch:
            raise OmkError("Nothing was committed: the files changed meanwhile. /commit again.")
        # What a hook reformats is then the session's too, and goes into the next try.
        async with self._snapshots.changing([repository.root / path for path in now.files]):
            await make_commit(repository, now, message)

    async def _report(self, plan: CommitPlan, old: str, branch: str | None) -> None:
        repository = self._repository
        line = await repository.git.text("log", "-1", "--no-show-signature", "--format=%h %s")
        id, _, subject = line.partition(" ")
        files = plural(len(await repository.changed_between(old, "HEAD")), "file")
        report = (
            f"Committed {files} to {branch or 'the detached HEAD'} as {id}: {one_line(subject)}"
        )
        await self._ctx.note(
            CustomMessage("omk.commit", f"The user ran /commit. {report}", display=False)
        )
        if plan.shared:
            report += f"\nYour own changes to {listed(sorted(plan.shared), MAX_NAMED)} stay."
        answer(report, self._ctx)


def _contents(plan: CommitPlan) -> object:
    return plan.parent, plan.tangled, {path: file.committed for path, file in plan.files.items()}


def _nested(plan: CommitPlan) -> str | None:
    if not plan.nested:
        return None
    return f"Left out, being in a repository of their own: {listed(plan.nested, MAX_NAMED)}."
