"""`omk login` and `omk logout`: the app's dialogs, as plain questions in the terminal."""

import argparse
import asyncio
import sys
from typing import TypeVar

from omk.api.ui import UI, Document, Picker, plain
from omk.cli.packages.console import can_ask
from omk.commands.models import _sign_in as sign_in
from omk.config import auth
from omk.config.paths import short_path
from omk.config.providers import load_models
from omk.errors import OmkError, UsageError
from omk.system.text import one_line, printable

T = TypeVar("T")
_MAX_KEY_LENGTH = 16 * 1024


def main(argv: list[str]) -> int:
    command, *rest = argv
    about = "Without a terminal, the key is read from stdin." if command == "login" else None
    parser = argparse.ArgumentParser(prog=f"omk {command}", description=about)
    parser.add_argument("provider", nargs="?", default="", help="without it, choose from a list")
    args, extra = parser.parse_known_args(rest)
    if extra:  # not repeated: it may be a key
        raise UsageError(f"omk {command} takes one provider and nothing else. A key is asked for.")
    if command == "logout":
        asyncio.run(sign_in.sign_out(ConsoleUI(), load_models(), args.provider))
        return 0
    return asyncio.run(_login(args.provider))


async def _login(name: str) -> int:
    ui = ConsoleUI()
    models = load_models()
    provider = sign_in.find(models, name) if name else None
    if provider and not sys.stdin.isatty() and sign_in.kind_of(provider) == "key":
        sign_in.require_address(models, provider)
        if not (text := sys.stdin.read(_MAX_KEY_LENGTH)).strip():
            raise UsageError("No key came on stdin. Pipe one in, or run it in a terminal.")
        key = auth.tidy_key(text)
        await sign_in.check_key(models, provider, key)
        auth.save_key(provider.id, key)
        ui.notify(f"Saved the key for {provider.name} in {short_path(auth.auth_file())}.")
    elif not (provider := await sign_in.SignIn(ui, models).run(name)):
        return OmkError.exit_code
    if model := provider.default():
        ui.notify(f"Try it: omk --model {model.ref}")
    return 0


class ConsoleUI(UI):
    """A UI that asks its questions as plain prompts in the terminal."""

    def __init__(self) -> None:
        self.interactive = can_ask()

    def set_status(self, key: str, text: str | None) -> None:
        if text and self.interactive:
            self.notify(text)

    async def pick(self, picker: Picker[T], *, timeout: float | None = None) -> T | None:
        if not self.interactive:
            return None
        rows = picker.choices()
        if picker.preview and rows:
            self.notify(picker.preview(rows[0].value).text + "\n")
        width = max(len(plain(row.label)) for row in rows)
        for number, row in enumerate(rows, 1):
            label = one_line(plain(row.label))
            self.notify(f"{number:3}  {label:{width}}  {plain(row.detail)}".rstrip())
        title = picker.title if isinstance(picker.title, str) else picker.title()
        while answer := (await self.input(title, "a number or a name") or "").strip().lower():
            exact = [x for n, x in enumerate(rows, 1) if answer in (str(n), x.keywords.lower())]
            hits = exact or [row for row in rows if answer in plain(row.label).lower()]
            if len(hits) == 1:
                return hits[0].value
            self.notify(f"{len(hits) or 'No'} rows match. Give a number.")
        return None

    async def confirm(
        self, title: str, message: str | Document = "", *, timeout: float | None = None
    ) -> bool:
        text = message if isinstance(message, str) else message.text
        answer = await self.input(f"{title} [y/N]\n{text}")
        return (answer or "").strip().lower() in ("y", "yes")

    async def input(
        self,
        title: str,
        placeholder: str = "",
        *,
        value: str = "",
        secret: bool = False,
        timeout: float | None = None,
    ) -> str | None:
        if not self.interactive:
            return None
        from prompt_toolkit import PromptSession

        question, _, problem = title.partition("\n")
        if problem:
            self.notify(problem)
        prompt = PromptSession[str](f"{printable(question)}: ", is_password=secret)
        try:
            hint = [("fg:ansibrightblack", placeholder)]
            return await prompt.prompt_async(default=value, placeholder=list(hint))
        except (EOFError, KeyboardInterrupt):
            return None
