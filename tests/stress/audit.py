"""What must hold throughout a soak. Each check raises `Broken`."""

import json
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.wait import until

MB = 1024**2
# Late imports, idle connections to three providers, and the allocator's own slack.
_SPARE_MEMORY, _SPARE_DESCRIPTORS = 30 * MB, 8
_MEMORY_PER_STORED_BYTE = 6


class Broken(AssertionError):
    def __init__(self, check, details):
        super().__init__(f"{check}: {details}")


class Ledger:
    """Compares the session file with what omk has said that it took or stored."""

    def __init__(self):
        self.path = None
        self.ids = []
        self.stored = b""
        self.announced = Counter()
        self.accepted = set()
        self._typed = Counter()
        self._messages = Counter()

    def announce(self, message):
        if message["role"] != "custom":  # stored as another type of entry
            self.announced[_fingerprint(message)] += 1

    def check(self):
        data = self.path.read_bytes() if self.path.exists() else b""
        if not data.startswith(self.stored):
            raise Broken("lost entry", "what the file held has changed")
        known = {None, *self.ids}
        for line in data[len(self.stored) :].split(b"\n")[:-1]:
            self._read(json.loads(line), known)
        self.stored = data[: data.rfind(b"\n") + 1]
        if missing := self.announced - self._messages:
            raise Broken("lost entry", f"{missing.total()} announced messages are not in the file")
        if wrong := {text: self._typed[text] for text in self.accepted if self._typed[text] != 1}:
            raise Broken("lost entry", f"prompts that are not stored exactly once: {wrong}")

    def _read(self, entry, known):
        if entry["type"] == "session":
            return
        if entry["id"] in known or entry["parentId"] not in known:
            raise Broken("lost entry", f"{entry['id']} is repeated, or has no parent")
        known.add(entry["id"])
        self.ids.append(entry["id"])
        if message := entry.get("message"):
            self._messages[_fingerprint(message)] += 1
            if message["role"] == "user":
                self._typed[message["content"][0]["text"]] += 1


def _fingerprint(message):
    return hash(json.dumps(message, sort_keys=True))


class Footprint:
    """Memory and descriptors, against those of the first process before its first prompt."""

    def __init__(self, pid):
        process = psutil.Process(pid)
        self.first_memory = self.memory = process.memory_info().rss
        self.first_descriptors = self.descriptors = process.num_fds()

    def check(self, pid, history, patience):
        process = psutil.Process(pid)

        def few_descriptors():
            self.descriptors = process.num_fds()
            return self.descriptors <= self.first_descriptors + _SPARE_DESCRIPTORS

        if not _comes_true(few_descriptors, patience):
            raise Broken("leaked descriptor", f"{self.first_descriptors} became {self.descriptors}")
        self.memory = process.memory_info().rss
        if self.memory > self.first_memory + _SPARE_MEMORY + _MEMORY_PER_STORED_BYTE * history:
            grown = (self.memory - self.first_memory) / MB
            raise Broken("memory", f"grew by {grown:.0f} MB for {history / MB:.1f} MB of history")


def strays(folder, omk=None):
    """What runs in the soak's own folder, other than omk. Orphans have no other mark."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != omk and Path(process.cwd()).is_relative_to(folder):
                found.append(process)
    return found


def check_processes(folder, omk, patience):
    if not _comes_true(lambda: not strays(folder, omk), patience):
        raise Broken("leaked process", [process.cmdline() for process in strays(folder, omk)])


def _comes_true(condition, patience):
    """A snapshot may still be under way when a run has ended."""
    try:
        return until(condition, timeout=patience)
    except AssertionError:
        return False


def check_ran_once(log):
    ran = Counter(log.read_text().split())
    if twice := [name for name, count in ran.items() if count > 1]:
        raise Broken("repeated call", twice)


def check_secret(secret, folder, stdout):
    """It is still in its file, and in nothing that omk has printed or keeps beside sessions."""
    if f"DB_PASSWORD={secret}\n" not in (folder / "project/.env").read_text():
        raise Broken("lost secret", "the value is no longer in .env")
    if secret in stdout:
        raise Broken("leaked secret", "it is in the output")
    for file in (folder / "home/.omk").rglob("*"):
        if file.is_file() and secret.encode() in file.read_bytes():
            raise Broken("leaked secret", f"it is in {file}")
