"""The steps of installing, updating and removing, which the command line and /plugins share."""

from collections.abc import Sequence
from typing import Protocol

from msgspec.structs import replace

from omk.config import paths
from omk.config.packages import listing
from omk.config.packages.configured import listed_packages
from omk.config.packages.install import Candidate, Installer
from omk.config.packages.manifest import read_manifest
from omk.config.packages.package import Package
from omk.config.packages.plugins.layout import is_plugin
from omk.config.packages.plugins.marketplace import Marketplace, Offer
from omk.config.packages.review import (
    PackageReview,
    Reviewers,
    missing_dependencies,
    needs_reviewers,
    review_package,
    runs_text,
)
from omk.config.packages.spec import parse_spec
from omk.config.packages.staging import require_unchanged, shadowed_libraries, uninstall
from omk.config.settings.definitions import PackageEntry
from omk.config.settings.store import SettingsStore
from omk.errors import OmkError, UsageError
from omk.system.wording import listed

_MAX_NAMED = 20


class Declined(OmkError):
    """The user said no to what a package would run."""


class Console(Protocol):
    """The front end that a package command talks to."""

    def say(self, text: str) -> None: ...
    def warn(self, text: str) -> None: ...

    async def approve(self, question: str, details: str) -> bool:
        """Show `details`. With nobody to ask, the command itself was the user's yes."""

    async def choose(self, marketplace: Marketplace) -> list[str] | None:
        """The names of the plug-ins that the user picks. None if nobody is there to ask."""

    async def reviewers(self) -> Reviewers: ...


class PackageManager:
    """Installs and updates packages, with the user's consent to all that they run."""

    def __init__(
        self, store: SettingsStore, installer: Installer, console: Console, *, trusted: bool
    ) -> None:
        self._store = store
        self._installer = installer
        self._console = console
        self._trusted = trusted

    async def install(
        self, text: str, plugins: Sequence[str] = (), *, local: bool = False, dry_run: bool = False
    ) -> None:
        """Install a source, or some `plugins` of it. One that fails does not stop the others."""
        layer = self._store.project if local else self._store.user
        if layer.broken:
            raise OmkError("Nothing was installed, because that file could not be saved.")
        base = layer.path.parent
        spec = parse_spec(text, self._store.cwd)
        entry = PackageEntry(listing.written_form(text, spec, "project" if local else "user", base))
        source = Package(entry, spec, "project" if local else "user", base)
        marketplace = await self._installer.marketplace(source)
        if marketplace is None and plugins:
            raise UsageError(f"{source.label} is no marketplace. Leave out --plugin.")
        offers = await self._offers(source, marketplace, plugins) if marketplace else None
        if marketplace is None or offers is None:
            review = await self._install(source, dry_run)
            for line in missing_dependencies(review.package, self._listed()):
                self._console.warn(line)
            return
        failures = []
        for offer in offers:  # grows by the plug-ins that these need
            # A project's settings are shared, and the options are the user's own.
            chosen = replace(entry, plugin=offer.name, options={} if local else offer.options)
            try:
                review = await self._install(Package(chosen, spec, source.scope, base), dry_run)
            except OmkError as error:
                failures.append(str(error))
                continue
            present = {x.name for x in offers} | {x.name for x in self._listed()}
            for name in review.package.layout.dependencies if review.package.layout else ():
                if name in present:
                    continue
                present.add(name)
                if name in marketplace.offers:
                    self._console.say(f"{offer.name} needs {name}.")
                    offers.append(marketplace.offers[name])
                else:
                    self._console.warn(
                        f"{offer.name} needs {name}, from elsewhere. Install it too."
                    )
        if failures:
            raise OmkError("\n".join(failures))

    async def update(self, package: Package) -> None:
        download = package.stale or package.awaits_review or not package.spec.fixed
        if not download and not package.lacks_libraries:
            self._console.say(f"{package.label} is pinned. Install another version to move it.")
            return
        if download:
            await require_unchanged(package)
        seen = []
        if package.installed and not package.lacks_libraries:
            seen = [*(await self.review(package)).runs, *self._installer.pip_lines(package)]
        candidate = await self._installer.stage(package, download=download)
        review = await self.review(candidate.package)
        changed = candidate.package.record != package.record
        if changed or not package.plugin_name or package.lacks_libraries:
            news = [x for x in (*review.runs, *candidate.setup) if x not in seen]
            await self._approve("Update", package, news)
            await self._installer.commit(package, candidate)
        self._report(
            "Updated" if changed else "Up to date:", package.at(package.folder), candidate, review
        )

    async def review(self, package: Package) -> PackageReview:
        reviewers = await self._console.reviewers() if needs_reviewers(package) else {}
        return review_package(package, reviewers)

    async def _offers(
        self, source: Package, marketplace: Marketplace, names: Sequence[str]
    ) -> list[Offer] | None:
        """The plug-ins to install. None if the source is to be installed as one package."""
        if names:
            return list({x.name: x for x in map(marketplace.offer, names)}.values())
        is_claudes = source.spec.kind == "claude"
        root = None if is_claudes else await self._installer.root(source)
        if root and read_manifest(root, pi=False):
            return None
        if root and len(marketplace.offers) == 1:
            (offer,) = marketplace.offers.values()
            lists_itself = offer.only_names_its_root and is_plugin(root)
            return None if lists_itself else [offer]
        for problem in marketplace.problems:
            self._console.warn(problem)
        if not marketplace.offers:
            what = "has no plug-in enabled" if is_claudes else "lists no plug-in"
            raise OmkError(f"{marketplace.label} {what}.")
        chosen = await self._console.choose(marketplace)
        if chosen is not None:
            if not chosen:
                raise Declined("Nothing was chosen, so nothing was installed.")
            return [marketplace.offers[name] for name in chosen]
        way = f"Name its plug-ins with --plugin: {listed(marketplace.offers, _MAX_NAMED)}."
        if root and (is_plugin(root) or (root / "skills").is_dir()):
            self._console.warn(f"{source.label} is a marketplace too. {way}")
            return None
        raise UsageError(f"{marketplace.label} is a marketplace. {way}")

    async def _install(self, package: Package, dry_run: bool) -> PackageReview:
        # git would run what an untrusted clone's config names.
        if not dry_run and (self._trusted or package.scope == "user"):
            await require_unchanged(package)
        candidate = await self._installer.stage(package)
        review = await self.review(candidate.package)
        if review.is_empty:
            problems = map(review.relative, [*candidate.problems, *review.problems])
            start = f"Cannot install {package.label}. It holds nothing that omk can load."
            raise OmkError("\n  ".join([start, *problems]))
        runs = [*review.runs, *candidate.setup]
        if dry_run:
            self._report("Would install", candidate.package, candidate, review)
            if runs:
                self._console.say(runs_text(package, runs))
            return review
        self._require_free_name(candidate.package)
        await self._approve("Install", package, runs)
        layout = candidate.package.layout
        is_new = all(x.identity != package.identity for x in self._beside(package))
        starts_off = is_new and layout is not None and not layout.on_by_default
        package.entry.enabled = not starts_off
        # Settings are readable by others, and often committed. These stay in Claude Code's file.
        for key in layout.sensitive_options if layout else ():
            package.entry.options.pop(key, None)
        await self._installer.commit(package, candidate, lambda: listing.add(package))
        self._store.reload()
        self._report("Installed", package.at(package.folder), candidate, review)
        if starts_off:
            self._console.say("Its author has it start switched off. /plugins switches it on.")
        return review

    def _require_free_name(self, package: Package) -> None:
        name = package.plugin_name
        for other in self._beside(package):
            if name and other.plugin_name == name and other.identity != package.identity:
                raise OmkError(
                    f'Cannot install {package.label}. {other.label} has the name "{name}" too. '
                    f"Run `omk remove {other.name}` first."
                )

    def _listed(self) -> list[Package]:
        return listed_packages(self._store, [])

    def _beside(self, package: Package) -> list[Package]:
        """The packages of the same settings file."""
        return [x for x in self._listed() if x.base == package.base]

    async def _approve(self, verb: str, package: Package, runs: list[str]) -> None:
        question = f"{verb} {package.name}?"
        if runs and not await self._console.approve(question, runs_text(package, runs)):
            raise Declined(f"{package.label} was left as it was.")

    def _report(
        self, verb: str, package: Package, candidate: Candidate, review: PackageReview
    ) -> None:
        self._console.say(f"{verb} {package.label}{version_note(package)}: {review.summary}")
        for line in (*candidate.problems, *review.problems, *shadowed_libraries(package)):
            self._console.warn(review.relative(line))


def remove(package: Package) -> str:
    """Returns what to tell the user."""
    uninstall(package)
    listing.remove(package)
    if package.data_folder.exists():
        return (
            f"Removed {package.label}. Its data stays in {paths.short_path(package.data_folder)}."
        )
    return f"Removed {package.label}"


def version_note(package: Package) -> str:
    version = package.record.version if package.record else ""
    version = version or (package.layout.version if package.layout else "")
    return f" ({version})" if version else ""
