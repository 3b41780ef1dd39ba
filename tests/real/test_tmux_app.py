"""The full-screen app inside a private tmux server."""

import subprocess

import psutil

from tests.real.programs import need
from tests.support.server import Call, Say
from tests.support.setup import OMK
from tests.support.wait import until


def test_draws_follows_a_resize_and_ends_with_its_window(configured, project, tmp_path_factory):
    socket = tmp_path_factory.mktemp("tmux") / "socket"

    def tmux(*args, check=True):
        command = [need("tmux"), "-u", "-S", socket, "-f", "/dev/null", *args]
        return subprocess.run(command, check=check, capture_output=True, text=True).stdout

    def shows(condition):
        until(lambda: condition(tmux("capture-pane", "-p")), lambda: tmux("capture-pane", "-p"))

    configured.script(Say(calls=[Call("bash", command="echo up$((1+1)); sleep 600")]))
    tmux("new-session", "-d", "-x", "120", "-y", "30", f"exec {OMK} go")
    try:
        shows(lambda screen: "up2" in screen and "│ ROUTE" in screen)
        until(lambda: "omk: working" in tmux("display", "-p", "#{pane_title}"))
        tmux("resize-window", "-x", "60", "-y", "20")
        shows(lambda screen: "ROUTE" not in screen and "mock/mock" in screen.splitlines()[-1])
        omk = psutil.Process(int(tmux("display", "-p", "#{pane_pid}")))
        started = [omk, *omk.children(recursive=True)]
    finally:
        tmux("kill-server", check=False)
    assert len(started) > 1
    until(lambda: all(not x.is_running() or x.status() == "zombie" for x in started))
