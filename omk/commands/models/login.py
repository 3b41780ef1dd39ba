"""/login and /logout. The dialogs themselves are in `_sign_in`, which `omk login` shares."""

from functools import partial
from typing import TYPE_CHECKING

from omk.api.command import Command
from omk.api.ui import Choice

if TYPE_CHECKING:
    from omk.commands.models._sign_in import Kind
    from omk.runtime.session import Session


def install(session: "Session") -> None:
    def providers(_: str) -> list[str | Choice[str]]:
        return [Choice(x.id, x.id, x.name) for x in session.workspace.models.providers()]

    def stored(_: str) -> list[str | Choice[str]]:
        return list(session.workspace.models.stored())

    async def run(provider: str) -> None:
        await login(session, provider)

    add = session.commands.add
    add(Command("login", "Add a key, a subscription or a server", run, "[provider]", providers))
    add(Command("logout", "Remove a key or login", partial(_logout, session), "[provider]", stored))


async def login(session: "Session", provider: str = "", *, kind: "Kind | None" = None) -> bool:
    """Add credentials, then offer the provider's models. False if the user backs out."""
    from omk.commands.models import model
    from omk.commands.models._sign_in import SignIn

    added = await SignIn(session.ui, session.workspace.models).run(provider, kind)
    if not added:
        return False
    # A user without a model gets the provider's default even if they close the picker.
    chosen = None if session.route.model else added.default()
    if len(added.models()) > (1 if chosen else 0):
        chosen = await session.ui.pick(model.provider_picker(added)) or chosen
    if chosen:
        await model.choose(session, chosen.ref)
    session.route.refresh()
    return True


async def _logout(session: "Session", provider: str) -> None:
    from omk.commands.models._sign_in import sign_out

    await sign_out(session.ui, session.workspace.models, provider)
    session.route.refresh()
