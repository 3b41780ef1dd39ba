"""omk or its peer pi as a black box. They share flags and file formats, so one driver does."""

from tests.support.process import Piped, run
from tests.support.request import COMPLETIONS, RESPONSES
from tests.support.setup import point_codex_at, scratch_environment, write_config
from tests.support.terminal import Terminal

# Without these, pi calls out to the internet when it starts.
_PI_OFFLINE = {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}


class Harness:
    def __init__(self, name, program, home, project, server):
        self.name = name
        self.program = program
        self.project = project
        self.server = server
        self.agent_dir = home / f".{name}" / "agent"
        self.env = scratch_environment(home) | _PI_OFFLINE
        self.configure()

    def configure(self, api=COMPLETIONS, **options):
        write_config(self.agent_dir, self.server.base_url(api), api, **options)

    def run(self, *args, **options):
        return run([self.program, *args], env=self.env, cwd=self.project, **options)

    def start(self, *args):
        return Piped([self.program, *args], env=self.env, cwd=self.project)

    def terminal(self, *args, **options):
        return Terminal([self.program, *args], env=self.env, cwd=self.project, **options)


class Codex(Harness):
    """The Codex CLI, as far as starting it and printing an answer go."""

    def configure(self):
        home = self.agent_dir.parents[1]
        point_codex_at(home, self.server.base_url(RESPONSES), trusted=self.project)

    def run(self, *args, **options):
        return super().run(*("exec" if word == "-p" else word for word in args), **options)
