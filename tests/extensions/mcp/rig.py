"""Sets up MCP servers, and uses a session as the model and the user would."""

import json
import sys
from pathlib import Path

from omk.api.ui import plain
from tests.config.files import write
from tests.support.process import json_lines
from tests.support.server import Call
from tests.support.ui import ScriptedUI
from tests.support.wait import eventually

HERE = Path(__file__).parent


class Stdio:
    """One mock's folder. `plan` is as in mock.py."""

    def __init__(self, folder, *, held=False, **plan):
        self.folder = write(folder, {"plan.json": plan, **({"hold": ""} if held else {})})
        self.entry = {
            "command": sys.executable,
            "args": ["-IS", str(HERE / "mock.py"), str(folder)],
        }

    def release(self):
        (self.folder / "hold").unlink()

    @property
    def pid(self):
        """Of its latest start. None before the first."""
        return int(file.read_text()) if (file := self.folder / "pid").exists() else None

    @property
    def env(self):
        return json.loads((self.folder / "env.json").read_text())

    def heard(self, method):
        messages = json_lines((self.folder / "heard.jsonl").read_text())
        return [x.get("params") for x in messages if x.get("method") == method]


def table(servers):
    return {"mcpServers": {name: getattr(x, "entry", x) for name, x in servers.items()}}


def offered(request):
    return [name for name in request.tool_names if name.startswith("mcp")]


class Rig:
    def __init__(self, home, model, make_session):
        self._home, self.model, self._make_session = home, model, make_session

    def add(self, servers):
        write(self._home, {".omk/mcp.json": table(servers)})

    async def open(self, servers=None, *, wait=True, **options):
        if servers:
            self.add(servers)
        self.ui = options.setdefault("ui", ScriptedUI())
        self.session = await self._make_session(**options)
        if wait:
            await self.settled()

    async def settled(self):
        await eventually(lambda: "connecting" not in self.panel, lambda: self.panel)

    @property
    def panel(self):
        panel = self.session.panels.all().get("mcp")
        rows = panel.rows if panel else ()
        return "\n".join(f"{plain(x.left)} {plain(x.right)}".strip() for x in rows)

    @property
    def tools(self):
        return [name for name in self.session.ctx.active_tools() if name.startswith("mcp")]

    async def say(self, text="hi"):
        """The request that the model got."""
        self.model.script("ok")
        await self.session.prompt(text)
        return self.model.last

    async def command(self, text):
        await self.session.prompt(text)
        await self.settled()

    async def call(self, tool, /, **arguments):
        """What the model was told."""
        self.model.script(Call(tool, **arguments))
        return (await self.say()).results[-1]
