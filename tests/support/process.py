"""A program on pipes: run to its end, or kept alive and talked to."""

import itertools
import json
import subprocess
import threading
from contextlib import suppress

import psutil

from tests.support.wait import PATIENCE, until


def run(command, *, stdin="", env=None, cwd=None, timeout=2 * PATIENCE):
    """The finished process. Its output is text, exactly as written, and must be UTF-8."""
    data = stdin.encode() if isinstance(stdin, str) else stdin
    done = subprocess.run(
        [str(word) for word in command],
        input=data,
        env=env,
        cwd=cwd,
        timeout=timeout,
        capture_output=True,
        start_new_session=True,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    return done


def json_lines(text):
    # Not splitlines(): U+2028 may stand raw inside a string.
    return [json.loads(line) for line in text.split("\n") if line]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill_tree(process):
    """End a `Popen` and whatever it started, if it is still running."""
    if process.poll() is None:
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
        process.kill()
    process.wait()


class Piped:
    """A running program that reads and writes lines, usually of JSON."""

    def __init__(self, command, *, env=None, cwd=None):
        self.process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=env,
            cwd=cwd,
            start_new_session=True,
        )
        self.pid = self.process.pid
        self._out, self._err, self._records = [], [], []
        self._taken = set()
        self._ids = itertools.count(1)
        self._readers = [
            threading.Thread(target=_collect, args=pair, daemon=True)
            for pair in [(self.process.stdout, self._out), (self.process.stderr, self._err)]
        ]
        for reader in self._readers:
            reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        kill_tree(self.process)
        self.close_stdin()

    @property
    def stdout(self):
        return b"".join(self._out).decode()

    @property
    def stderr(self):
        return b"".join(self._err).decode()

    @property
    def records(self):
        """Every line of stdout so far, parsed."""
        self._records += map(json.loads, self._out[len(self._records) :])
        return self._records

    def send(self, data):
        """Write a dict or a string as one line, or bytes as they are."""
        if isinstance(data, dict):
            data = json.dumps(data)
        self.process.stdin.write(data if isinstance(data, bytes) else f"{data}\n".encode())
        self.process.stdin.flush()

    def expect(self, kind=None, /, where=None, timeout=PATIENCE, **fields):
        """Wait for a record of this `type` with these fields. Each is handed out only once."""
        if kind:
            fields["type"] = kind

        def find():
            ended = not self._readers[0].is_alive()
            for index, record in enumerate(self.records):
                matches = index not in self._taken and fields.items() <= record.items()
                if matches and (where is None or where(record)):
                    self._taken.add(index)
                    return record
            assert not ended, f"The output ended without {describe()}"
            return None

        def describe():
            return f"{fields}\nstdout: {self.stdout[-2000:]}\nstderr: {self.stderr[-2000:]}"

        return until(find, describe, timeout)

    def call(self, kind, /, **parameters):
        """Send an RPC command and return its response."""
        command = {"id": f"call-{next(self._ids)}", "type": kind, **parameters}
        self.send(command)
        return self.expect("response", id=command["id"])

    def close_stdin(self):
        with suppress(BrokenPipeError):
            self.process.stdin.close()

    def signal(self, number):
        self.process.send_signal(number)

    def wait(self, timeout=PATIENCE):
        """The exit code, once all output has been read."""
        code = self.process.wait(timeout)
        for reader in self._readers:
            reader.join(timeout)
        return code


def _collect(pipe, lines):
    with pipe:
        for line in pipe:
            lines.append(line)
