"""The /pr command: works out what would be published, asks, pushes and opens the request."""

import re
from dataclasses import dataclass

from omk.api import Context, CustomMessage, Extension, OmkError, listed, one_line, plural
from omk.api.services.snapshots import Snapshots, SnapshotsUnavailable
from omk.api.services.verify import Verdict, Verify

from ..command_line import MAX_NAMED, answer, parse, require_idle, required
from ..commit.command import Commit
from ..commit.plan import plan_commit
from ..repository import COMMIT_HOOKS, Repository
from ..secrets import ALLOW_SECRETS, secrets_in_commits, stop_for_secrets
from .body import verdict_on_head
from .github import GitHub, OpenRequest, Upstream, repository_name

_OPTIONS = ("--yes", "--draft", ALLOW_SECRETS)
_NO_VERDICT = "## Not verified: no check was run on these commits.\n"
_MAX_BODY_CHARACTERS = 60_000
"""GitHub takes 65,536."""
_MAX_TITLE_CHARACTERS = 256
_MAX_BRANCH_WORDS = 6


@dataclass
class Destination:
    """Where the commits go."""

    upstream: Upstream
    remote: str
    owner: str
    """Whose repository the remote is. It differs from the upstream's for a fork."""
    branch: str | None
    """None if the commits need a branch of their own first."""
    base_branch: str
    base: str
    """The commit at which HEAD left that branch."""
    existing: OpenRequest | None


async def run_pr(omk: Extension, args: str, ctx: Context) -> None:
    options, title = parse("pr", args, _OPTIONS)
    require_idle(ctx)
    repository = await Repository.of_session(ctx)
    await repository.require_trust(["pre-push", "post-checkout"])
    await repository.require_no_operation()
    github = await GitHub.open(repository)
    if not (ctx.ui.interactive or "--yes" in options):
        raise OmkError("/pr asks before it pushes, and nobody is here to answer. Use /pr --yes.")
    snapshots = required(omk.service(Snapshots), "checkpoints")
    verify = required(omk.service(Verify), "verify")
    await Proposal(repository, github, snapshots, verify, options, ctx).run(title)


class Proposal:
    """One use of /pr."""

    def __init__(
        self,
        repository: Repository,
        github: GitHub,
        snapshots: Snapshots,
        verify: Verify,
        options: set[str],
        ctx: Context,
    ) -> None:
        self._repository = repository
        self._github = github
        self._snapshots = snapshots
        self._verify = verify
        self._options = options
        self._ctx = ctx
        self._asks = "--yes" not in options

    async def run(self, title: str) -> None:
        ctx, repository = self._ctx, self._repository
        upstream = await ctx.occupy("Asking GitHub", self._github.upstream)
        await self._require_work_committed()
        if (head := await repository.commit_of("HEAD")) is None:
            raise OmkError("There is no commit yet. /commit makes one.")
        to = await ctx.occupy("Asking GitHub", lambda: self._destination(upstream))
        if not (subjects := await repository.subjects(to.base)):
            raise OmkError(f"There is nothing to propose: {to.base_branch} has all these commits.")
        if to.existing and (title or "--draft" in self._options):
            raise OmkError(f"{to.existing.url} is open already. A plain /pr pushes to it.")
        await self._stop_for_secrets(to.base)
        verdict = await ctx.occupy(
            "Looking for the verdict",
            lambda: verdict_on_head(to.base, repository, self._snapshots, self._verify, ctx),
        )
        if not (title or to.existing):
            title = await self._edited("Title of the pull request", subjects[0])
        branch = to.branch or await self._new_branch_name(title, to)
        if not await self._user_agrees(to, branch, subjects, verdict):
            ctx.ui.notify("Nothing was pushed.")
            return
        body = await self._body(verdict, single_commit=len(subjects) == 1 and not to.existing)
        report = await ctx.occupy("Pushing", lambda: self._publish(to, head, branch, title, body))
        await ctx.note(CustomMessage("omk.pr", f"The user ran /pr. {report}", display=False))
        answer(report, ctx)

    async def _require_work_committed(self) -> None:
        """A pull request without some of the session's work would pass for all of it."""
        ctx, repository = self._ctx, self._repository
        if not await repository.uncommitted():
            return
        try:
            plan = await plan_commit(repository, (await self._snapshots.own_edits()).edits)
        except SnapshotsUnavailable:  # the files are still named among those that are left out
            return
        if not (files := sorted([*plan.files, *plan.tangled])):
            return
        problem = f"This session's changes to {listed(files, MAX_NAMED)} are not committed."
        if not self._asks:
            raise OmkError(f"Nothing was pushed. {problem} /commit them first.")
        if await ctx.ui.confirm("Commit them first?", problem):
            await repository.require_trust(COMMIT_HOOKS)
            await Commit(repository, self._snapshots, self._verify, self._options, ctx).run("")

    async def _destination(self, upstream: Upstream) -> Destination:
        repository, github = self._repository, self._github
        if not (upstream.default_branch_ref and upstream.default_branch_ref.name):
            raise OmkError(f"{upstream.name_with_owner} has no branch to propose changes to.")
        default = upstream.default_branch_ref.name
        branch = await repository.branch()
        remote = await self._push_remote(branch)
        url = await repository.git.text("remote", "get-url", "--push", "--", remote)
        owner = repository_name(url).partition("/")[0]
        base_branch = await self._base_branch(branch) or default
        if branch in (default, base_branch):
            branch = None
        existing = await github.open_request(upstream, owner, branch) if branch else None
        base_branch = existing.base_ref_name if existing else base_branch
        tip = await github.fetch(upstream, f"refs/heads/{base_branch}")
        base = await repository.fork_point(tip, "HEAD")
        return Destination(upstream, remote, owner, branch, base_branch, base, existing)

    async def _push_remote(self, branch: str | None) -> str:
        """The one that `git push` would take."""
        remotes = self._github.remotes
        for key in (f"branch.{branch}.pushRemote", "remote.pushDefault", f"branch.{branch}.remote"):
            if (name := await self._repository.ask("config", key)) and name in remotes:
                return name
        if "origin" in remotes or len(remotes) == 1:
            return "origin" if "origin" in remotes else next(iter(remotes))
        raise OmkError("Say which remote to push to: git config remote.pushDefault NAME")

    async def _base_branch(self, branch: str | None) -> str | None:
        """The one that gh is set to use, or else the pushed branch that a worktree came from."""
        ask = self._repository.ask
        if chosen := await ask("config", f"branch.{branch}.gh-merge-base"):
            return chosen
        origin = await ask("config", f"branch.{branch}.omkBase")
        pushed = origin and await ask("for-each-ref", "--count=1", f"refs/remotes/*/{origin}")
        return origin if pushed else None

    async def _stop_for_secrets(self, base: str) -> None:
        if ALLOW_SECRETS not in self._options:
            diff = await self._repository.diff(base, "HEAD")
            places = await secrets_in_commits(self._repository, base, diff, self._ctx)
            await stop_for_secrets(places, "Push", self._ctx, asks=self._asks)

    async def _edited(self, question: str, proposed: str) -> str:
        text = await self._ctx.ui.input(question, value=proposed) if self._asks else proposed
        if not (text and text.strip()):
            raise OmkError("Nothing was pushed.")
        return text.strip()

    async def _new_branch_name(self, title: str, to: Destination) -> str:
        words = re.findall(r"\w+", self._ctx.mask(title).lower())[:_MAX_BRANCH_WORDS]
        question = f"Name a new branch for these commits, to be merged into {to.base_branch}"
        name = await self._edited(question, "-".join(words) or "changes")
        if await self._repository.ask("check-ref-format", "--branch", name) != name:
            raise OmkError(f'"{name}" cannot name a branch. Nothing was pushed.')
        failure = f"git cannot reach {to.remote}."
        ref = f"refs/heads/{name}"
        pushed = await self._repository.act(failure, "ls-remote", "--", to.remote, ref)
        if pushed.stdout or await self._repository.commit_of(ref):
            raise OmkError(f"There is a branch {name} already. Make another: git switch -c NAME")
        return name

    async def _user_agrees(
        self, to: Destination, branch: str, subjects: list[str], verdict: Verdict | None
    ) -> bool:
        warnings = []
        if verdict is None:
            warnings.append("Not verified: no check was run on these commits.")
        elif not verdict.verified:
            warnings.append(f"Not verified: {verdict.reason}.")
        if left := await self._repository.uncommitted():
            warnings.append(f"Not committed, and so left out: {listed(left, MAX_NAMED)}.")
        if not self._asks:
            for warning in warnings:
                self._ctx.ui.notify(warning, "warning")
            return True
        if to.existing:
            then = f"That updates {to.existing.url}, and the report is added as a comment."
        else:
            place = f"{to.base_branch} of {to.upstream.name_with_owner}"
            then = f"Then a pull request to {place} is opened."
        commits = f"{plural(len(subjects), 'commit')}: {listed(subjects, MAX_NAMED)}"
        verified = [verdict.summary] if verdict and verdict.verified else []
        text = "\n".join([commits, *verified, *warnings, then])
        return await self._ctx.ui.confirm(f"Push {branch} to {to.remote}?", text)

    async def _body(self, verdict: Verdict | None, *, single_commit: bool) -> str:
        parts = [self._verify.report(verdict) if verdict else _NO_VERDICT]
        if single_commit:
            log = ("log", "-1", "--no-merges", "--no-show-signature", "--format=%b")
            parts.insert(0, (await self._repository.git.text(*log)).strip())
        return self._ctx.mask("\n\n".join(filter(None, parts)))[:_MAX_BODY_CHARACTERS]

    async def _publish(self, to: Destination, head: str, branch: str, title: str, body: str) -> str:
        repository, ref = self._repository, f"refs/heads/{branch}"
        if await repository.commit_of(ref if to.branch else "HEAD") != head:
            raise OmkError("Nothing was pushed: the branch changed meanwhile. /pr again.")
        if to.branch is None:
            await repository.act("Nothing was pushed.", "switch", "-q", "--no-track", "-c", branch)
            self._ctx.ui.notify(f"You are now on the new branch {branch}.")
        options = ("-q", "--set-upstream", "--no-follow-tags")
        await repository.act("The push failed.", "push", *options, "--", to.remote, f"{ref}:{ref}")
        pushed = f"Pushed {branch} to {to.remote}"
        is_fork = not to.upstream.name_with_owner.lower().startswith(f"{to.owner}/")
        try:
            if to.existing:
                await self._github.comment(to.existing.url, body)
                return f"{pushed}, which updates {to.existing.url}"
            url = await self._github.create(
                to.upstream,
                base=to.base_branch,
                head=f"{to.owner}:{branch}" if is_fork else branch,
                title=one_line(self._ctx.mask(title))[:_MAX_TITLE_CHARACTERS],
                body=body,
                draft="--draft" in self._options,
            )
        except OmkError as error:
            raise OmkError(f"{pushed}, but {error}\n/pr tries again.") from None
        return f"{pushed}, and opened {url}"
