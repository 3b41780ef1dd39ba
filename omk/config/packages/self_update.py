"""Works out how omk was installed, and so which commands update it."""

import sys
from importlib import metadata
from pathlib import Path

from omk.config import paths
from omk.config.packages.fetch import pip
from omk.errors import OmkError
from omk.system import wire


def update_commands() -> list[list[str]]:
    try:
        origin = wire.decode(metadata.distribution("omk").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {"dir_info": {"editable": True}}
    if origin.get("dir_info", {}).get("editable"):
        checkout = paths.short_path(paths.bundled("CHANGELOG.md").parent)
        raise OmkError(f"This omk runs from the checkout {checkout}. Run `git pull` there.")
    url = origin.get("url", "")
    if paths.offline() and not url.startswith("file:"):
        raise OmkError("omk is offline. Unset OMK_OFFLINE and leave out --offline.")
    if Path(sys.prefix, "uv-receipt.toml").exists():
        return [["uv", "tool", "upgrade", "--reinstall-package", "omk", "omk"]]
    if Path(sys.prefix, "pipx_metadata.json").exists():
        return [["pipx", "reinstall" if url else "upgrade", "omk"]]
    if not url:
        return [[*pip(), "--upgrade", "omk"]]
    if vcs := origin.get("vcs_info"):
        revision = vcs.get("requested_revision")
        url = f"{vcs['vcs']}+{url}" + (f"@{revision}" if revision else "")
    # A new commit seldom has a new version number. The second command adds new dependencies.
    return [[*pip(), "--force-reinstall", "--no-deps", url], [*pip(), url]]
