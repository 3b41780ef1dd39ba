"""Moves snapshots between the user's store and a worker's, each git object once."""

import asyncio
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from omk.api.services.snapshots import Snapshots

from ..protocol import Fetch, HasSnapshot, Lacking, Unpack
from .link import Link
from .withholding import Outgoing, SecretFilter

_OBJECTS_IN_A_PACK = 500
_COMPARED_WITH = 4
"""How many of a worker's latest snapshots shorten the list of objects that it is asked about."""


@dataclass
class _Delivered:
    """The snapshots that one worker has been given."""

    snapshots: list[str] = field(default_factory=list)
    one_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)


class SnapshotTransfer:
    """Sends snapshots without their secrets, and brings work back."""

    def __init__(self, snapshots: Snapshots, secrets: SecretFilter) -> None:
        self._snapshots = snapshots
        self._secrets = secrets
        self._delivered: WeakKeyDictionary[Link, _Delivered] = WeakKeyDictionary()

    async def send(self, snapshot: str, link: Link) -> Outgoing:
        in_project = link.root == str(await self._snapshots.root())
        if in_project and await link.call(HasSnapshot(snapshot), bool):  # nothing has to travel
            return Outgoing(snapshot, snapshot)
        outgoing = await self._secrets.clean(snapshot)
        store = await self._snapshots.exchange()
        delivered = self._delivered.setdefault(link, _Delivered())
        async with delivered.one_at_a_time:
            if outgoing.sent not in delivered.snapshots:
                new = await store.objects(outgoing.sent, delivered.snapshots[-_COMPARED_WITH:])
                lacking = await link.call(Lacking(new), list[str])
                for start in range(0, len(lacking), _OBJECTS_IN_A_PACK):
                    pack = await store.pack(lacking[start : start + _OBJECTS_IN_A_PACK])
                    await link.call(Unpack(pack), type(None))
                delivered.snapshots.append(outgoing.sent)
        return outgoing

    async def receive(self, result: str, known: list[str], outgoing: Outgoing, link: Link) -> str:
        """The user's version of a worker's snapshot. Both stores have the snapshots `known`."""
        if result == outgoing.sent:
            return outgoing.original
        store = await self._snapshots.exchange()
        if not store.has(result):
            await store.unpack(await link.call(Fetch(result, known), bytes))
            store.adopt(result)
        return await self._secrets.restore(outgoing, result)
