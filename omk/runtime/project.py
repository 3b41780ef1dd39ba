"""Settles whether the project is trusted, then loads (and reloads) extensions and resources."""

from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from omk.agent.events import Emit
from omk.api.context import Context
from omk.api.events import ProjectTrust, ResourcesDiscover, Trust
from omk.api.ui import UI, Choice, Document, Picker
from omk.config import paths, trust
from omk.config.packages.index import PackageIndex
from omk.config.packages.missing import install_missing
from omk.config.resources.collection import ResourceOptions, Resources, discover, find_extensions
from omk.config.settings.guard_keys import misspelt_guards
from omk.config.settings.store import SettingsStore
from omk.errors import OmkError
from omk.runtime.audience import Audience
from omk.runtime.extensions.host import ExtensionHost
from omk.runtime.extensions.loader import bundled_sources
from omk.runtime.options import SessionOptions
from omk.system.notifier import Notifier

if TYPE_CHECKING:
    from omk.config.packages.package import Package


class Project:
    """The project as omk has loaded it: how far it is trusted, and its resources."""

    def __init__(
        self,
        options: SessionOptions,
        settings: SettingsStore,
        packages: PackageIndex,
        extensions: ExtensionHost,
        audience: Audience,
    ) -> None:
        self._cwd = options.cwd
        self._settings = settings
        self._packages = packages
        self._extensions = extensions
        self._audience = audience
        self.resources = Resources(options.cwd)
        self.changed = Notifier[()]()
        """The resources have been read again."""
        self.decision = options.trust
        """Whether it is trusted, for this process. That outranks every saved one."""
        self._quiet = options.quiet
        self._declined = False
        """Whether the user has turned down the rest of a project whose subfolder they trust."""
        self._only_bundled = options.bundled
        self._inline = [given for given in options.extensions if callable(given)]
        self._wanted = options.resource_options()

    async def load(self, ctx: Context, emit: Emit) -> None:
        items = trust.project_items(self._cwd)
        if items and self.decision is None:
            # The user's own may answer the question. Bundled ones must see the trusted settings.
            await self._load_extensions(ctx, bundled=False)
        self._settings.trust(await self._trusted_folders(items, emit))
        self._report_skipped(items)
        fetched = []
        if not self._quiet:
            fetched = await install_missing(
                self._packages, self._settings, self._audience.ui.notify
            )
        await self._load_extensions(ctx)
        for package in fetched:
            self._show_what_runs(package)
        self._discover(self._wanted)

    async def settle_trust(self) -> None:
        """Only ask, and say what stays off. Nothing is loaded."""
        items = trust.project_items(self._cwd)
        self._settings.trust(await self._trusted_folders(items, None))
        self._report_skipped(items)

    def skipped(self) -> list[str]:
        """What waits for trust."""
        store = self._settings
        untrusted = [x for x in store.paths.folders if x not in store.trusted_folders]
        return trust.project_items(store.cwd, untrusted)

    async def discover_more(self, emit: Emit) -> None:
        """Add the skills, prompts and themes that extensions name."""
        more, wanted = ResourcesDiscover(self._cwd), self._wanted
        await emit(more)
        if more.skill_paths or more.prompt_paths or more.theme_paths:
            wanted = msgspec.structs.replace(
                wanted,
                skills=[*wanted.skills, *more.skill_paths],
                prompts=[*wanted.prompts, *more.prompt_paths],
                themes=[*wanted.themes, *more.theme_paths],
            )
            self._discover(wanted)

    def problems(self) -> list[str]:
        """What is wrong in the settings, extensions and resources."""
        settings = self._settings
        found = [x.message for x in self.resources.diagnostics if x.type in ("warning", "error")]
        found += settings.mistyped()
        found += [x for x in misspelt_guards(settings) if x not in found]
        return [*settings.warnings, *self._extensions.clashes(), *found]

    async def unload(self) -> None:
        await self._extensions.unload()
        self._settings.trust([])

    async def ask(self, folders: list[Path]) -> bool | None:
        """Ask about some of the project's folders, and act on the answer. None for no answer."""
        root = self._settings.paths.root
        items = trust.project_items(self._cwd, folders)
        listing = "\n".join(items) or "This folder has no omk configuration yet."
        answers = [Choice(x, x.label, x.note, key=x.key) for x in trust.answers(root)]
        answer = await self._audience.ui.pick(
            Picker(
                title=trust.question(root),
                choices=lambda: answers,
                preview=lambda _: Document(listing),
                question=True,
            )
        )
        if answer is None:
            return None
        self.decision = answer.trusted
        try:
            trust.remember(answer, folders)
        except OmkError as error:
            self._audience.ui.notify(f"The decision was not saved. {error}", "warning")
        return self.decision

    async def _trusted_folders(self, items: list[str], emit: Emit | None) -> list[Path]:
        project = self._settings.paths
        if self.decision is not None:
            return project.folders if self.decision else []
        answer = await emit(ProjectTrust(project.root, items)) if emit and items else None
        if isinstance(answer, Trust):
            if answer.remember:
                trust.save_decision(project.root, answer.trusted)
            return project.folders if answer.trusted else []
        default = self._settings.current.default_project_trust
        standing = trust.standing_decisions(project, default)
        trusted = trust.trusted_folders(project, default)
        undecided = [x for x in standing if standing[x] is None]
        may_ask = (
            self._audience.can_answer_at_start
            and not self._declined
            and standing[project.cwd] is not False
        )
        if may_ask and trust.project_items(self._cwd, undecided):
            if await self.ask(undecided):
                return project.folders
            if trusted:  # the answer was about the other folders
                self.decision, self._declined = None, True
        return trusted

    def _show_what_runs(self, package: "Package") -> None:
        """For a package that was fetched at start-up, before any hook or server of it starts."""
        from omk.config.packages.review import review_package, runs_text

        review = review_package(package, self._extensions.package_reviewers)
        if review.runs:
            self._audience.ui.notify(runs_text(package, review.runs))
        for problem in review.problems:
            self._audience.ui.notify(f"{package.name}: {review.relative(problem)}", "warning")

    def _report_skipped(self, items: list[str]) -> None:
        items = self.skipped() if self._settings.trusted else items
        if items and self._audience.can_answer_at_start:
            root = paths.short_path(self._settings.paths.root)
            what = (
                f"The configuration of {root}"
                if self._settings.trusted
                else "This project's own configuration"
            )
            self._audience.ui.notify(f"{what} is off. /trust turns it on.")
        elif items and not self._quiet:
            # Not through the UI: a protocol's client may never show it.
            UI().notify(
                "This project is not trusted, so these were skipped, but for what only restricts:\n"
                + "".join(f"  {item}\n" for item in items)
                + "Pass --approve to load them once, or run omk here and use /trust.",
                "warning",
            )

    def _discover(self, wanted: ResourceOptions) -> None:
        self.resources = discover(self._cwd, self._settings, wanted, self._packages)
        self.changed.notify()

    async def _load_extensions(self, ctx: Context, *, bundled: bool = True) -> None:
        found = find_extensions(self._cwd, self._settings, self._wanted, self._packages)
        if bundled:
            only = self._only_bundled
            found += (x for x in bundled_sources() if only is None or x.path.name in only)
        await self._extensions.load(found, self._inline, ctx)
