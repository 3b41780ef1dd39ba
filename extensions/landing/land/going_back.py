"""Says that a landing stays when the conversation goes back to before it."""

from omk.api import Context, SessionTreeEvent, listed

from ..command_line import MAX_NAMED

LANDED = "omk.landed"


def warn_of_landings(event: SessionTreeEvent, ctx: Context) -> None:
    kept = {entry.id for entry in ctx.session.branch()}
    left = (x for x in ctx.session.branch_to(event.old_leaf_id) if x.id not in kept)
    landings = (x for x in left if getattr(x, "custom_type", None) == LANDED)
    if targets := {details["target"] for x in landings if (details := getattr(x, "details", None))}:
        ctx.ui.notify(
            f"The work stays landed on {listed(sorted(targets), MAX_NAMED)}: omk goes back only "
            "in this worktree. To take it back there, use git revert.",
            "warning",
        )
