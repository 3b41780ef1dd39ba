"""Reads a package source such as `git:host/repo@v1`, and says where it is installed."""

import re
import sys
import zlib
from pathlib import Path
from typing import Literal

from msgspec import Struct

from omk.config.paths import absolute
from omk.errors import OmkError


class PackageSpec(Struct, frozen=True):
    """A parsed package source."""

    kind: Literal["git", "pypi", "npm", "local", "claude"]
    """`claude` stands for the plug-ins that Claude Code has installed."""
    name: str
    """The same for every version: `host/path`, the package's name, or the absolute path."""
    target: str
    """What git, pip or npm is asked for."""
    pin: str | None = None
    """A git ref or a version."""

    @property
    def fixed(self) -> bool:
        """Whether an update can bring nothing new. A range of versions is not fixed."""
        if self.kind == "git":
            return self.pin is not None
        return bool(re.fullmatch(r"(?:==\s*\d[\w.+!]*|v?\d+\.\d+\.\d[\w.+-]*)", self.pin or ""))

    def same_package(self, other: "PackageSpec") -> bool:
        return (self.kind, self.name) == (other.kind, other.name)

    def folder(self, base: Path) -> Path:
        """Where its files are. The git and npm folders are those that OMK uses."""
        if self.kind == "local":
            return Path(self.name)
        if self.kind == "pypi":
            return self.dependencies(base)
        return base / ("git" if self.kind == "git" else "npm/node_modules") / self.name

    def dependencies(self, base: Path) -> Path:
        """Where its Python libraries are. Compiled ones fit only one version of Python."""
        return base / "python" / sys.implementation.cache_tag / self.folder_name(self.short_name)

    @property
    def short_name(self) -> str:
        return self.name.rpartition("/")[2]

    def folder_name(self, name: str) -> str:
        """`name`, with a mark that tells it from the same name of another source."""
        checksum = zlib.crc32(f"{self.kind}:{self.name}".encode(errors="replace"))
        return f"{name}-{checksum:08x}"


def parse_spec(text: str, base: Path) -> PackageSpec:
    """Relative paths start at `base`. Raises OmkError for a source that makes no sense."""
    text = text.strip()
    if "\0" in text:
        raise OmkError(f"{without_password(text)!r} is no source, since it holds a NUL.")
    prefix, _, rest = text.partition(":")
    prefix = prefix.lower()
    if re.match(r"(?i)(git\+)?(https?|ssh|git|file)://|git@[\w.-]+:", text):
        return _git(text.removeprefix("git+"), base, text)
    if prefix == "git":
        return _git(rest.strip(), base, text)
    if prefix == "claude":
        if rest.strip():
            raise OmkError(f'"{text}" is no source. Write claude: --plugin {rest.strip()}.')
        return PackageSpec("claude", "claude", "claude:")
    if prefix == "pypi":
        return _pypi(rest.strip(), base, text)
    if prefix == "npm":
        return _npm(rest.strip(), base, text)
    if not text:
        raise OmkError("A package source is empty. Name a path, or git:, pypi: or npm: and a name.")
    path = str(absolute(text, base))
    return PackageSpec("local", path, path)


def without_password(text: str) -> str:
    """A source, or a program's output, with the login of each web address hidden."""
    return re.sub(r"(https?://)[^/@\s]+@", r"\1***@", text)


def _git(address: str, base: Path, text: str) -> PackageSpec:
    if address.startswith(("/", ".", "~")):
        address = f"file://{absolute(address, base)}"
    found = re.fullmatch(
        r"(?P<url>(?:(?P<scheme>[a-zA-Z]+)://)?(?P<user>[^/@\s]+@)?(?P<host>[\w.-]*|\[[\w:]+\])"
        r"(?::(?P<port>\d+)(?=/))?(?P<joint>[:/])(?P<path>[^@#]+))(?:[@#](?P<ref>[^-\s]\S*))?",
        address,
    )
    parts = [x for x in found["path"].rstrip("/").split("/") if x] if found else []
    if not found or not parts or address[0] == "-" or {".", ".."} & {found["host"], *parts}:
        raise OmkError(f'"{without_password(text)}" is no git source. Write git:host/path[@ref].')
    host = found["host"].lower() or "localhost"
    name = "/".join([host, *parts]).removesuffix(".git").rstrip("/")
    if name.endswith(("/.", "/..")) or name == host:
        raise OmkError(f'"{without_password(text)}" names no repository. Add its path.')
    bare = not found["scheme"] and found["joint"] == "/"
    return PackageSpec(
        "git", name, f"https://{found['url']}" if bare else found["url"], found["ref"]
    )


def _pypi(requirement: str, base: Path, text: str) -> PackageSpec:
    target, pin = requirement, None
    if requirement.endswith((".whl", ".tar.gz")):
        target = requirement if "://" in requirement else str(absolute(requirement, base))
        name = re.split(r"-\d", Path(requirement).name)[0]
    elif found := re.fullmatch(r"(\w[\w.-]*+)\s*(?:@(\d\S*)|([<>=!~].*))?", requirement):
        name, pin = found[1], f"=={found[2]}" if found[2] else found[3]
        target = name + (pin or "")
    else:
        raise OmkError(f'"{text}" is no PyPI source. Write pypi:name or pypi:name==1.2.')
    return PackageSpec("pypi", re.sub(r"[-_.]+", "-", name).lower(), target, pin)


def _npm(package: str, base: Path, text: str) -> PackageSpec:
    if tarball := re.search(r"(?:^|/)(\w[\w.-]*?)(?:-\d+\.\d[^/]*)?\.(?:tgz|tar\.gz)$", package):
        target = package if "://" in package else str(absolute(package, base))
        return PackageSpec("npm", tarball[1], target)
    found = re.fullmatch(r"((?:@\w[\w.-]*/)?\w[\w.-]*)(?:@([\w.+*^~<>=| -]+))?", package)
    if not found:
        raise OmkError(f'"{text}" is no npm source. Write npm:name or npm:@scope/name@1.2.0.')
    return PackageSpec("npm", found[1], package, found[2])
