"""A parsed command line, and the session that it opens."""

import argparse
import sys
from collections.abc import Sequence

from omk.ai.messages import Image
from omk.api.context import Mode
from omk.api.ui import UI
from omk.cli import args as arguments
from omk.cli import inputs
from omk.config.paths import short_path
from omk.errors import UsageError
from omk.runtime.assembly import assemble, load_project
from omk.runtime.extensions.flags import Flags
from omk.runtime.options import SessionOptions
from omk.runtime.session import Session
from omk.system.text import printable


class CommandLine:
    """omk's arguments. `open` parses them again, once extensions have added their flags."""

    def __init__(self, argv: Sequence[str], parsed: argparse.Namespace | None = None) -> None:
        self._argv = argv
        self.args = parsed or arguments.parse(argv)
        self.options = arguments.options_of(self.args)
        self.piped = ""
        self.opened: Session | None = None
        self.prompts: list[str] = []
        self.images: list[Image] = []

    def resume_arguments(self, session: Session) -> list[str] | None:
        """The options to go on with the session in a new process. None if it needs a key given."""
        if self.args.api_key:
            return None
        added = list(session.workspace.extensions.flags.declared.values())
        return arguments.lasting_options(self._argv, added)

    def move(self, options: SessionOptions) -> None:
        """Change to the checkout of the session that is to go on."""
        from omk.cli.worktree import change_folder

        change_folder(options.cwd)
        self.options = options
        where = short_path(options.cwd)
        print(printable(f"Working in {where}, where this session ran."), file=sys.stderr)

    async def load(self, ui: UI, mode: Mode, options: SessionOptions | None = None) -> Session:
        argv = [arguments.LONG_NAMES.get(word, word) for word in self._argv]
        flags = Flags(argv, arguments.RESERVED)
        return await load_project(options or self.options, ui, mode, flags)

    async def open(self, ui: UI, mode: Mode, options: SessionOptions | None = None) -> Session:
        session = await self.load(ui, mode, options)
        try:
            session.workspace.extensions.require_guards()
            args = self.args
            if args.unknown:
                args = arguments.parse(
                    self._argv, session.workspace.extensions.flags.declared.values()
                )
                arguments.refuse_unknown(args)
            if args.set and (unread := session.settings.unread_overrides()):
                raise UsageError(unread[0])
            if mode in ("rpc", "acp") and (args.files or args.messages):
                raise UsageError(f"--mode {mode} takes its prompts over stdin, not as arguments.")
            resize = session.settings.current.images.auto_resize
            prompts, images = await inputs.gather(
                self.piped, args.files, args.messages, session.cwd, resize
            )
            if mode in ("print", "json") and not prompts:
                raise UsageError('There is no prompt. Give one, as in omk -p "explain main.py".')
        except BaseException:
            await session.close()
            raise
        self.prompts[:] = prompts
        self.images[:] = images
        return await assemble(session, options or self.options)
