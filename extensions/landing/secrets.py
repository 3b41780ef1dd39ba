"""Finds secrets in what is about to be committed or pushed."""

import re

from omk.api import Context, OmkError, in_thread, listed

from .command_line import MAX_NAMED
from .repository import PLAIN_DIFF, Repository

ALLOW_SECRETS = "--allow-secrets"
A_MESSAGE = "a commit message"


async def files_with_secrets(diff: str, ctx: Context) -> list[str]:
    """Those to which a unified diff adds one. A secret that it only removes does not count."""
    added = []
    for patch in re.split(r"(?m)^diff --git ", diff)[1:]:
        heading, _, hunks = patch.partition("\n@@")
        if name := re.search(r'(?m)^\+\+\+ "?b/(.*?)"?\t?$', heading):
            lines = (line[1:] for line in hunks.split("\n") if line.startswith("+"))
            added.append((name[1], "\n".join(lines)))
    masked = await in_thread(ctx.mask, [text for _, text in added])
    found = (name for (name, text), safe in zip(added, masked, strict=True) if text != safe)
    return list(dict.fromkeys(found))


def message_with_secret(message: str, ctx: Context) -> list[str]:
    """`A_MESSAGE` if it holds one, as a list of places."""
    return [A_MESSAGE] if ctx.mask(message) != message else []


async def secrets_in_commits(
    repository: Repository, base: str, diff: str, ctx: Context
) -> list[str]:
    """The places in `diff` and in each commit since `base`.

    A secret that a later commit removes is still in the history. `diff` has what a merge added.
    """
    log = ("log", "--no-show-signature", f"{base}..HEAD")
    layout = ("-p", "--format=", "--src-prefix=a/", "--dst-prefix=b/", *PLAIN_DIFF)
    diffs = (await repository.git.output(*log, *layout)).decode(errors="replace")
    messages = (await repository.git.output(*log, "--format=%B")).decode(errors="replace")
    return await files_with_secrets(diffs + diff, ctx) + message_with_secret(messages, ctx)


async def stop_for_secrets(places: list[str], action: str, ctx: Context, *, asks: bool) -> None:
    """Raises OmkError, unless there are none or the user says to go on with `action`."""
    if not places:
        return
    problem = f"There seems to be a secret in {listed(places, MAX_NAMED)}."
    why = f"{problem} A secret is hard to take out of git's history again."
    if not (asks and await ctx.ui.confirm(f"{action} it anyway?", why)):
        raise OmkError(f"{problem} Remove it, or add {ALLOW_SECRETS} if it is none.")
