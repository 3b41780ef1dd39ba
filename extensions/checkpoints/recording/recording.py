"""The record that is open while calls change files. Calls that overlap share one."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterable

from omk.api import in_thread
from omk.api.services.snapshots import SnapshotExpired, SnapshotsUnavailable

from ..settings import MB
from ..store.blobs import Edits, SavedFiles, within
from ..store.markers import Marker
from ..store.records import Edit, Record, Records
from ..store.scanning.scan import covers
from ..store.store import FullSnapshot, Store
from .claims import Claim, attribute
from .doubts import Doubts
from .history import Step


class Recording:
    """A record that is still open. Its methods raise OmkError or OSError."""

    def __init__(self, store: Store, id: str, record: Record, marker: Marker | None) -> None:
        self.id = id
        self.record = record
        self._store = store
        self._marker = marker
        self._holders: Counter[str] = Counter()
        self._doubts = Doubts(store)

    @classmethod
    async def open(cls, store: Store, record: Record | None = None) -> "Recording":
        record = record or Record()
        record.heads = await store.scope.head()
        store.create()
        id, marker = store.records.begin(record)
        return cls(store, id, record, marker)

    @property
    def scanning(self) -> bool:
        return self.record.ignored is not None

    def add(self, more: Record) -> None:
        self.record.add(more)
        self._store.records.append(self.id, more)

    def scan_from(self, before: FullSnapshot | None) -> None:
        if before:
            self.add(Record(first=before.tree, ignored=before.listing.id))
        else:
            self.add(Record(partial=True))

    async def hold(self, claim: Claim) -> None:
        """Save the files that a call is about to change."""
        settings = self._store.settings
        named = claim.declared | claim.named
        fresh = named - self._holders.keys()
        self._holders.update(named)
        if claim.scans:
            self.add(Record(commands={claim.command}, scanning_calls=[claim.call_id]))
        if not named:
            return
        saved = await self._save(fresh & claim.declared, settings.max_new_mb)
        more = await self._save(fresh - claim.declared, settings.max_file_mb)
        self.add(
            Record(
                held=saved.files | more.files,
                modes=saved.modes | more.modes,
                missed=saved.missed | more.missed,
                named=named,
                declared=claim.declared,
                removed=claim.removed,
                copied=claim.copied,
            )
        )
        self._doubts.expect(claim)

    async def release(self, claim: Claim) -> None:
        """Record what became of the call's files. Later changes to them are not its work."""
        self.record.heads[1:] = await self._store.scope.head()
        named = claim.declared | claim.named
        self._holders -= Counter(named)
        done = named - self._holders.keys()
        await self._compare(done & claim.declared, self._store.settings.max_new_mb)
        await self._compare(done - claim.declared, self._store.settings.max_file_mb)

    async def finish(self, after: FullSnapshot | None) -> None:
        """Work out who made each change, and end the record. A command's needs `after`."""
        record = self.record
        store = self._store
        record.partial |= self.scanning and not after
        await self._compare(set(record.held), store.settings.max_new_mb)
        scanned: Edits = {}
        copied: set[str] = set()
        if after and record.first and record.ignored:
            before = FullSnapshot(record.first, store.listings.read(record.ignored))
            scanned = await self._scanned(before, after)
            copied = await self._ids(before, record.copied)
            copied |= {
                x.id for path, (x, _) in scanned.items() if x and within(path, record.removed)
            }
            modes = after.listing.modes | before.listing.modes
            record.modes = {path: modes[path] for path in scanned if path in modes} | record.modes
        others = store.records.overlapping(record)
        self.end(attribute(record, scanned, copied, others))

    def end(self, edits: list[Edit]) -> None:
        """Replace the record by its final form, without what was needed only while it was open."""
        old = self.record
        self.record = Record(
            edits=edits,
            modes=old.modes,
            missed=old.missed,
            named=old.named,
            heads=old.heads,
            first=old.first,
            ended=True,
            cut_short=old.cut_short,
            partial=old.partial,
            commands=old.commands,
            scanning_calls=old.scanning_calls,
            declared=old.declared if old.scanning_calls else set(),
        )
        self._store.records.write(self.id, self.record)

    async def add_first(self) -> None:
        """Rebuild the snapshot from before the record, which no call waited for."""
        olds = {edit.path: edit.old for edit in reversed(self.record.edits)}
        covered = olds.keys() - await self._store.ignored(olds)
        now = await self._store.take(quick=True)
        self.add(Record(first=await self._store.amended(now, {x: olds[x] for x in covered})))

    def close(self) -> None:
        """A record that has not ended by now counts as cut short."""
        self._doubts.close()
        if self._marker:
            self._marker.release()

    async def _compare(self, paths: set[str], max_mb: float) -> None:
        held = self.record.held
        if not (paths := paths & held.keys()):
            return
        known = {blob.id for path in paths if (blob := held[path])}
        saved = await self._save(paths, max_mb, known)
        edits = [
            Edit(path, held[path], new, "unsure" if self.record.cut_short else "ours")
            for path, new in sorted(saved.files.items())
            if new != held[path]
        ]
        modes = {path: mode for path, mode in saved.modes.items() if held[path] is None}
        doubted = await in_thread(self._doubts.settle, paths, edits)
        self.add(Record(edits, modes, saved.missed, doubted=doubted, released=paths))

    async def _save(
        self, paths: set[str], max_mb: float, known: Collection[str] = ()
    ) -> SavedFiles:
        if not paths:
            return SavedFiles()
        try:
            return await in_thread(self._store.objects.save, paths, max_mb * MB, known)
        except OSError:
            self.record.partial = True
            raise

    async def _scanned(self, before: FullSnapshot, after: FullSnapshot) -> Edits:
        """A file that either snapshot could not see is left out: it was not added or deleted."""
        store = self._store
        was = before.listing
        now = after.listing
        edits = dict(await store.differences(before.tree, after.tree))
        for path in was.files.keys() | now.files.keys():
            if was.files.get(path) != now.files.get(path):
                edits.setdefault(path, (None, None))
        found: Edits = {}
        for path, (old, new) in edits.items():
            old = old or was.files.get(path)
            new = new or now.files.get(path)
            if old == new or store.scope.is_own(path):
                continue
            if (old or not covers(was.unseen, path)) and (new or not covers(now.unseen, path)):
                found[path] = old, new
        return found

    async def _ids(self, state: FullSnapshot, folders: Iterable[str]) -> set[str]:
        if not (inside := {folder for folder in folders if not folder.startswith("/")}):
            return set()
        files = await self._store.blobs_at(state.tree, inside) | state.listing.files
        return {blob.id for path, blob in files.items() if within(path, inside)}


async def read_closed(store: Store, id: str) -> Record:
    """Read a record. One that a kill left open is ended, with all later changes as unsure."""
    record = store.records.read(id)
    if record.ended or store.records.is_open(id):
        return record
    recording = Recording(store, id, store.records.read(id), None)
    if not recording.record.ended:  # or its owner has just ended it
        recording.record.cut_short = True
        after = None
        with store.busy():
            with contextlib.suppress(SnapshotsUnavailable):
                after = await store.take_full() if recording.scanning else None
            await recording.finish(after)
    return recording.record


def first_snapshot(records: Records, steps: Iterable[Step]) -> str | None:
    """The snapshot from before the first step that has changed a file."""
    for step in steps:
        if not isinstance(step.source, str):
            return step.source[0]
        with contextlib.suppress(SnapshotExpired):
            record = records.read(step.source)
            if record.first and (record.edits or not record.ended):
                return record.first
    return None
