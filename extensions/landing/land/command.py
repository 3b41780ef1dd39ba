"""The /land command: its questions, and its rounds of landing and mending."""

from omk.api import (
    AssistantMessage,
    Context,
    CustomMessage,
    Extension,
    OmkError,
    Stopped,
    find_project,
    listed,
    plural,
)
from omk.api.services.snapshots import Snapshots
from omk.api.services.verify import NOT_VERIFIED, Verdict, Verify

from ..command_line import MAX_NAMED, answer, parse, require_idle, required
from ..drafting import draft_message, wording
from ..repository import COMMIT_HOOKS, GitRefused, Repository
from ..secrets import ALLOW_SECRETS, message_with_secret, secrets_in_commits, stop_for_secrets
from . import removal
from .attempt import Lander, Outcome
from .branches import Target, origin_of
from .going_back import LANDED
from .merging import WorktreeMerge

_OPTIONS = ("--yes", "--remove", "--no-mend", "--unchecked", ALLOW_SECRETS)
_HOOKS = (*COMMIT_HOOKS, "pre-merge-commit", "post-merge")
_MAX_LISTED = 100


async def run_land(omk: Extension, args: str, ctx: Context) -> None:
    options, named = parse("land", args, _OPTIONS)
    project = find_project(ctx.cwd)
    if project.checkout == project.root:
        raise OmkError("/land is for sessions started with --worktree. Use /commit instead.")
    require_idle(ctx)
    worktree = await Repository.of_session(ctx)
    await worktree.require_trust(_HOOKS)
    if (branch := await worktree.branch()) is None:
        await worktree.require_no_operation()
        raise OmkError("The worktree is on no branch. Make one with git switch -c NAME.")
    target = Target(named or await origin_of(branch, worktree), worktree, trusted=ctx.trusted)
    if target.name == branch:
        raise OmkError(f"This worktree is on {branch} itself. Name another branch.")
    await target.tip()
    snapshots = required(omk.service(Snapshots), "checkpoints")
    verify = required(omk.service(Verify), "verify")
    landing = Landing(worktree, branch, target, options, snapshots, verify, ctx)
    if (report := await landing.run()) is None:
        return
    if "--remove" not in options:
        answer(report, ctx)
        if not landing.asks:
            return
    ignored = await removal.own_ignored_files(worktree, project.root, snapshots)
    if "--remove" in options:
        if ignored:
            names = listed(ignored, MAX_NAMED)
            answer(f"{report} The worktree stays, since only it has the ignored {names}.", ctx)
            return
        answer(f"{report} The worktree is removed as omk quits.", ctx)
    elif not await removal.user_wants_removal(branch, ignored, ctx):
        return
    removal.remove_on_quitting(omk, worktree, project.root, branch, target.ref)
    if not ctx.one_shot:
        ctx.shutdown()


class Landing:
    """Tries to land, and between tries has the session's model mend what stood in the way."""

    def __init__(
        self,
        worktree: Repository,
        branch: str,
        target: Target,
        options: set[str],
        snapshots: Snapshots,
        verify: Verify,
        ctx: Context,
    ) -> None:
        self.asks = ctx.ui.interactive and "--yes" not in options
        self._worktree = worktree
        self._branch = branch
        self._target = target
        self._options = options
        self._verify = verify
        self._ctx = ctx
        self._checks = verify.checks(ctx)
        self._merge = WorktreeMerge(worktree, branch, target)
        self._lander = Lander(
            worktree=worktree,
            merge=self._merge,
            target=target,
            checks=self._checks,
            snapshots=snapshots,
            verify=verify,
            ctx=ctx,
        )
        self._round = 1
        self._setbacks: set[str] = set()
        self._allowed_secrets: set[str] = set()
        self._message: str | None = None
        """The message of a commit that a hook has refused."""

    async def run(self) -> str | None:
        """Returns what was done, or None if the work did not land and that has been said."""
        await self._require_checks()
        while True:
            resumed = await self._merge.in_progress()
            try:
                conflicts = await self._merge.unresolved() if resumed else []
                if not conflicts:
                    await self._commit_work(concludes=resumed)
            except GitRefused as refusal:
                request = wording("refused", target=self._target.name, output=refusal)
                if not await self._mend(str(refusal), request, "git refused"):
                    raise
                continue
            outcome = Outcome(conflicts=conflicts) if conflicts else await self._attempt()
            if outcome.landed is None:
                if await self._mend_outcome(outcome):
                    continue
                if outcome.conflicts and not conflicts:
                    await self._merge.abort()
                outcome = await self._with_tests_accepted(outcome)
            return await self._finish(outcome)

    async def _require_checks(self) -> None:
        if self._checks and "--unchecked" in self._options:
            raise OmkError("--unchecked is for a project that has no checks, and this one has.")
        if self._checks or "--unchecked" in self._options:
            return
        why = 'There is no "checks" setting in effect, so the merged result cannot be verified.'
        if not (self.asks and await self._ctx.ui.confirm("Land without any check?", why)):
            raise OmkError(f"Not landed. {why} Set one, or use /land --unchecked.")

    async def _attempt(self, accepted: Verdict | None = None) -> Outcome:
        doing = f"Landing on {self._target.name}"
        return await self._ctx.occupy(doing, lambda: self._lander.attempt(accepted))

    async def _commit_work(self, *, concludes: bool) -> None:
        """Commit all that is uncommitted in the worktree."""
        worktree, ctx = self._worktree, self._ctx
        if not concludes:
            await worktree.require_no_operation()
        if await worktree.branch() != self._branch:
            raise OmkError(f"Not landed: the worktree has left the branch {self._branch}.")
        async with worktree.scratch_index() as index:
            git = worktree.git.with_index(index)
            await git.output("add", "-A")
            new = await git.text("write-tree")
        if ALLOW_SECRETS not in self._options:
            fork = await worktree.fork_point("HEAD", self._target.ref)
            diff = await worktree.diff("MERGE_HEAD" if concludes else fork, new)
            places = await secrets_in_commits(worktree, self._target.ref, diff, ctx)
            await self._stop_for_secrets(places)
        if concludes:
            await ctx.occupy("Committing the merge", self._merge.conclude)
        elif files := await worktree.changed_between("HEAD", new):
            message = self._message = self._message or await self._message_for(new, files)
            if ALLOW_SECRETS not in self._options:
                await self._stop_for_secrets(message_with_secret(message, ctx))
            await ctx.occupy("Committing", lambda: self._merge.commit_all(message))
            self._message = None

    async def _stop_for_secrets(self, places: list[str]) -> None:
        """Each place is asked about once, however many tries the landing takes."""
        found = set(places) - self._allowed_secrets
        await stop_for_secrets(sorted(found), "Land", self._ctx, asks=self.asks)
        self._allowed_secrets |= found

    async def _message_for(self, tree: str, files: list[str]) -> str:
        ctx = self._ctx
        try:
            message = await ctx.occupy(
                "Drafting a commit message",
                lambda: draft_message(self._worktree, "HEAD", tree, ctx),
            )
        except Stopped:
            raise
        except OmkError as error:
            ctx.ui.notify(f"No commit message could be drafted. {error}", "warning")
            message = f"Change {listed(files, 3)}"
        if not self.asks or self._round > 1:
            return message
        ctx.ui.notify(f"Not committed yet: {listed(files, MAX_NAMED)}")
        title = f"Commit {plural(len(files), 'file')} and land on {self._target.name}"
        if not (edited := (await ctx.ui.editor(title, message) or "").strip()):
            raise OmkError("Not landed, and nothing was committed.")
        return edited

    async def _mend_outcome(self, outcome: Outcome) -> bool:
        target, problem = self._target.name, self._problem(outcome)
        if verdict := outcome.verdict:
            request = wording("unverified", target=target, feedback=verdict.feedback)
            text = f"Merged with {target}, the work is not verified: {problem}."
            return bool(verdict.feedback) and await self._mend(text, request, verdict.signature)
        files = "\n".join(f"- {path}" for path in outcome.conflicts[:_MAX_LISTED])
        request = wording("conflict", target=target, files=files)
        return await self._mend(f"Not landed: {problem}.", request, files)

    async def _mend(self, problem: str, request: str, signature: str) -> bool:
        """Send it to the model, if that may help. Returns whether the model has had a turn."""
        ctx = self._ctx
        # The same setback on the same base means that the model's last turn did not help.
        setback = f"{await self._target.tip()} {signature}"
        if "--no-mend" in self._options or self._round >= self._verify.max_rounds:
            return False
        if setback in self._setbacks and not self.asks:
            return False
        if self.asks and not await ctx.ui.confirm("Have the model mend it, then land?", problem):
            return False
        self._setbacks.add(setback)
        self._round += 1
        # A verdict on this run alone would take the half-merged files for the original tests.
        with self._verify.judged_by_caller():
            await ctx.send(CustomMessage("omk.land", request))
            await ctx.wait()
        replies = (x for x in reversed(ctx.session.context()) if isinstance(x, AssistantMessage))
        reply = next(replies, None)
        if reply is None or reply.stop_reason in ("aborted", "error") or ctx.spent().exceeded:
            raise OmkError("Not landed: the model's run ended early. /land goes on from here.")
        return True

    async def _with_tests_accepted(self, outcome: Outcome) -> Outcome:
        if not (outcome.verdict and self.asks):
            return outcome
        verdict = await self._verify.confirm(outcome.verdict, self._ctx)
        return await self._attempt(verdict) if verdict.verified else outcome

    async def _finish(self, outcome: Outcome) -> str | None:
        ctx, target = self._ctx, self._target.name
        if outcome.verdict:
            goal = f"Land {self._branch} on {target}"
            await self._verify.announce(
                outcome.verdict, ctx, name="land", goal=goal, rounds=self._round
            )
        if outcome.landed is None:
            text = f"Not landed on {target}: {self._problem(outcome)}."
            if await self._merge.in_progress():
                text += " The merge waits in the worktree. Resolve it, then /land again."
            ctx.set_exit_code(NOT_VERIFIED)
            answer(text, ctx)
            return None
        if not (outcome.landed or outcome.verdict):
            return f"Nothing to land: {target} has all of {self._branch}."
        commit = await self._worktree.git.text("rev-parse", "--short", "HEAD")
        how = "The checks passed on the result." if outcome.verdict else "No check was run."
        report = f"Landed {plural(outcome.landed, 'commit')} on {target}, now at {commit}. {how}"
        await ctx.note(CustomMessage(LANDED, report, display=False, details={"target": target}))
        return report

    def _problem(self, outcome: Outcome) -> str:
        if outcome.verdict:
            return outcome.verdict.reason
        files = listed(outcome.conflicts, MAX_NAMED)
        return f"the work conflicts with {self._target.name} in {files}"
