"""A Harbor environment for machines without Docker. Harbor's own Python imports it.

Its root is an empty folder with the host's /usr, less Python. As in a container, processes outlive
the command that started them, also when Harbor stops waiting for it.
"""

import asyncio
import json
import os
import shutil
import time
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult


class Sandbox(BaseEnvironment):
    @staticmethod
    def type():
        return "bubblewrap"

    def _validate_definition(self):
        pass

    async def start(self, force_build):
        self.image = json.loads((self.environment_dir / "image.json").read_text())
        self.root = Path(self.image["root"])
        for folder in ("app", "tmp", "root", "logs/agent", "logs/verifier", "logs/artifacts"):
            (self.root / folder).mkdir(parents=True, exist_ok=True)

    async def stop(self, delete):
        pass

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        words = ["bwrap", "--bind", self.root, "/", "--dev", "/dev", "--bind", "/proc", "/proc"]
        for folder in filter(os.path.exists, ("/usr", "/bin", "/lib", "/lib64", "/etc")):
            words += ["--ro-bind", folder, folder]
        for python in {x.resolve() for x in Path("/usr").glob("bin/python3*")}:
            words += ["--ro-bind", os.devnull, python]
        words += [*self.image["mounts"], "--chdir", cwd or "/app", "bash", "-c", command]
        variables = {"PATH": "/usr/bin:/bin", "HOME": "/root"} | self.image["env"]
        process = await asyncio.create_subprocess_exec(
            *words,
            env=variables | (self._merge_env(env) or {}),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        if (signal := self.image.get("late")) and "OMK_CODING_AGENT_DIR" in (env or {}):
            # Holding up Harbor's loop lets its time run out at a known point, on any machine.
            deadline = time.monotonic() + 90
            while not Path(signal).exists() and time.monotonic() < deadline:
                time.sleep(0.02)
        out, err = await asyncio.wait_for(asyncio.shield(process.communicate()), timeout_sec)
        return ExecResult(stdout=out.decode(), stderr=err.decode(), return_code=process.returncode)

    def _inside(self, path):
        return self.root / str(path).lstrip("/")

    async def upload_file(self, source_path, target_path):
        shutil.copyfile(source_path, self._inside(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._inside(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copyfile(self._inside(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._inside(source_dir), target_dir, dirs_exist_ok=True)
