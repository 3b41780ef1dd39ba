"""pi, the peer harness, run as a black box against a scripted server."""

from tests.support.process import Piped, run
from tests.support.request import COMPLETIONS
from tests.support.setup import scratch_environment, write_config
from tests.support.terminal import Terminal

# Without these, pi calls out to the internet when it starts.
OFFLINE = {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}


class Pi:
    def __init__(self, program, home, cwd, server):
        self.program = program
        self.agent_dir = home / ".pi" / "agent"
        self._server = server
        self._where = {"env": scratch_environment(home) | OFFLINE, "cwd": cwd}
        self.configure()

    def configure(self, api=COMPLETIONS, **options):
        write_config(self.agent_dir, self._server.base_url(api), api, **options)

    def run(self, *args, stdin=""):
        return run([self.program, *args], stdin=stdin, **self._where)

    def start(self, *args):
        return Piped([self.program, *args], **self._where)

    def terminal(self, *args, **options):
        return Terminal([self.program, *args], **self._where, **options)
