"""Ties the checks and the verdict, which know snapshots, to commits."""

from omk.api import Context, OmkError, Span
from omk.api.services.snapshots import Snapshots
from omk.api.services.verify import Verify

from .repository import Repository


async def doubt_about_checks(verify: Verify | None, ctx: Context, *, may_fail: bool) -> str | None:
    """A warning if they failed, are stale or have not run. None if the project has none.

    Without `may_fail`, a failure raises OmkError.
    """
    status = await verify.status(ctx) if verify else ""
    spans = [Span(status)] if isinstance(status, str) else status
    tones = {span.tone for span in spans}
    if not status or ("success" in tones and tones.isdisjoint(("warning", "error"))):
        return None
    text = "".join(span.text for span in spans)
    if "error" in tones and not may_fail:
        raise OmkError(
            f"Nothing was committed, since the checks fail ({text}). --yes overrules them."
        )
    return f"The checks do not back this work ({text}). /verify runs them."


async def snapshot_of_commit(commit: str, repository: Repository, snapshots: Snapshots) -> str:
    """The commit's files as a checkout would have them."""
    git = repository.git
    now = await snapshots.current()
    paths = {*await repository.uncommitted(), *await repository.changed_between("HEAD", commit)}
    # A name that ends in a slash is a repository of its own.
    contents: dict[str, bytes | None] = {path: None for path in paths if not path.endswith("/")}
    modes = {}
    for entry in await git.paths("ls-tree", "-r", commit):
        fields, _, path = entry.partition("\t")
        mode, kind, blob = fields.split()
        if path in paths and kind == "blob":
            how = ("blob",) if mode == "120000" else ("--filters", f"--path={path}")
            contents[path] = await git.output("cat-file", *how, blob)
            modes[path] = mode
    return await snapshots.amend(now, contents, modes=modes)
