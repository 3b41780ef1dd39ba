"""The agent that Harbor loads. It runs on the host, and drives omk in the task's environment."""

import asyncio
import json
import shlex
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any

import uv
from harbor.agents.agent_auth_resolution import ModelConnectionSpec
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed import base
from harbor.agents.options import InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.model_api_format import ModelApiFormat
from harbor.models.trajectories import Trajectory
from pydantic import Field, FilePath, field_validator

from omk import __version__
from omk.ai.model import ThinkingLevel
from omk.config.files.jsonfile import read_json
from omk.harbor import package
from omk.harbor.connection import APIS, Choice, Connection, connect
from omk.harbor.trajectory import read_trajectory
from omk.runtime.models.chains import TIERS, tier_families

HOME = "/installed-agent/omk"
"""Where omk, its Python and its state go in the task's environment."""
_STATE = f"{HOME}/state"
_STOP_SECONDS = 10
# Unverified work and a spent budget are results, which the task's own tests then grade.
_FINISHED = (0, 3, 4)
_UNATTENDED = (
    "Nobody can answer questions: finish the task on your own. The result is checked after you "
    "exit, so start with nohup whatever must still be running then."
)


class OmkOptions(InstalledAgentOptions):
    """What `--ak NAME=VALUE` takes."""

    reasoning_effort: ThinkingLevel | None = Field(default=None, description="The thinking level.")
    args: str = Field(default="", description="More of omk's flags, as in a shell.")
    models: FilePath | None = Field(default=None, description="A models.json for omk.")

    @field_validator("version")
    @classmethod
    def _is_running(cls, version: str | None) -> str | None:
        if version not in (None, __version__):
            raise ValueError(f"the omk beside Harbor is installed, and that is {__version__}")
        return version

    @field_validator("args")
    @classmethod
    def _splits(cls, args: str) -> str:
        shlex.split(args)
        return args


class Omk(base.BaseInstalledAgent):
    """omk in print mode, as one of Harbor's installed agents."""

    options: OmkOptions
    options_model = OmkOptions
    capabilities = AgentCapabilities(
        atif=True,
        base_url=True,
        reasoning_effort=True,
        native_config=True,
        native_web_tools=True,
        skills=True,
        mcp_servers=True,
        mcp_http_headers=True,
    )
    MODEL_CONNECTION = ModelConnectionSpec(supported_api_formats=list(map(ModelApiFormat, APIS)))
    # By these Harbor tells a provider's failure, which it may retry, from the agent's, which
    # counts. The match that ends last wins.
    ERROR_PATTERNS = [
        base.ErrorPattern(r"answered 40[13]:.*|No API key for", base.AgentAuthenticationError),
        base.ErrorPattern(r"Check the model's id", base.ModelNotFoundError),
        base.ErrorPattern(r"answered 429:|Wait and try again,", base.ApiRateLimitError),
        base.ErrorPattern(r"Add credit or wait", base.ApiUsageLimitError),
        base.ErrorPattern(r"answered 5\d\d:|Try again later,", base.ApiInternalServerError),
        base.ErrorPattern(r"The connection to \S+ broke", base.ApiConnectionClosedError),
        base.ErrorPattern(r"Cannot connect to ", base.NetworkConnectionError),
        base.ErrorPattern(r"a model with a larger window", base.ContextWindowExceededError),
        base.ErrorPattern(r"Reword the request", base.AgentSafetyRefusalError),
    ]
    _session_id = ""

    @staticmethod
    def name() -> str:
        return "omk"

    def get_version_command(self) -> str:
        return f"{self._program} --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.split()[-1]

    @property
    def _program(self) -> str:
        return "omk" if self.options.skip_install else f"{HOME}/omk"

    async def install(self, environment: BaseEnvironment) -> None:
        extras = "[vertex]" if self._connection().provider == "google-vertex" else ""
        await self.exec_as_root(environment, f"mkdir -p {HOME}")
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            wheel = await asyncio.to_thread(package.write_wheel, folder)
            (pins := folder / "constraints.txt").write_text(package.constraints())
            script = Path(__file__).with_name("install.sh")
            for file in (wheel, pins, script, Path(uv.find_uv_bin())):
                await environment.upload_file(file, f"{HOME}/{file.name}")
        probe = await environment.exec(f"chmod 755 {HOME}/uv && {HOME}/uv --version", user="root")
        if probe.return_code:  # the host has another system, processor or C library
            await self.ensure_system_dependencies(environment, ("curl", "ca_certificates"))
            await self.exec_as_root(
                environment,
                "curl -LsSf https://astral.sh/uv/install.sh | sh",
                env={"UV_UNMANAGED_INSTALL": HOME},
            )
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        command = ["sh", f"{HOME}/install.sh", python, wheel.name + extras]
        await self.exec_as_root(environment, shlex.join(command))

    async def configure(self, environment: BaseEnvironment) -> None:
        connection = self._connection()
        config = self.config_source or {}
        settings = read_json(config) if isinstance(config, Path) else config
        if connection.provider in tier_families():
            # A score is one model's. Left alone, roles would take the provider's other models.
            routes = {tier: [connection.model] for tier in TIERS}
            settings["routes"] = routes | settings.get("routes", {})
            # A route may name a model that omk does not know only if that is the default.
            settings["defaultProvider"], settings["defaultModel"] = connection.model.split("/", 1)
        files = {
            "settings.json": settings,
            "models.json": connection.models,
            "mcp.json": {"mcpServers": {x.name: self._mcp_entry(x) for x in self.mcp_servers}},
        }
        owner = int((await self.exec_as_agent(environment, "id -u")).stdout.split()[-1])
        await self.exec_as_root(environment, f"mkdir -p {_STATE}")
        for name, content in files.items():
            await self._upload(environment, name, json.dumps(content))
        await self.exec_as_root(environment, f"chown -R {owner} {_STATE} && chmod 700 {_STATE}")

    async def _refresh_web_tool_config(self, environment: BaseEnvironment) -> None:
        """Nothing is written: each run's flags follow `disable_web_search`."""

    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        self._session_id = str(uuid.uuid4())
        connection = self._connection()
        # On stdin, an instruction can have any size and is never taken for a flag or a command.
        await self._upload(environment, "instruction", self.render_instruction(instruction))
        logs = shlex.quote(str(self.environment_logs_dir))
        command = (
            f"mkdir -p {logs} && echo $$ >{_STATE}/pid && "
            f"exec {shlex.join(self._command(connection.model))} "
            f"<{_STATE}/instruction >{logs}/answer.txt 2>{logs}/omk.txt"
        )
        variables = {"OMK_CODING_AGENT_DIR": _STATE, "OMK_STATE_DIR": f"{_STATE}/projects"}
        variables |= {**self.model_connection.env, **connection.variables}
        variables |= self.mcp_header_env.env
        try:
            result = await environment.exec(f"sh -c {shlex.quote(command)}", env=variables)
        except asyncio.CancelledError:
            await self._stop(environment)
            raise
        if result.return_code not in _FINISHED:
            # Earlier lines may tell of failures that omk got over.
            last = await environment.exec(f"sed -n '/^Error: /,$p' {logs}/omk.txt")
            result = result.model_copy(update={"stderr": last.stdout or result.stderr})
            raise self._classify_exec_error("omk", result)

    def populate_context_post_run(self, context: AgentContext) -> None:
        """Harbor calls this after a timeout or a failure too, once it has the logs."""
        file = next((self.logs_dir / "sessions").glob(f"*_{self._session_id}.jsonl"), None)
        read = file and read_trajectory(file, self.version() or "unknown", self.logs_dir)
        if not read:
            return
        totals = read["final_metrics"]
        context.n_input_tokens = totals["total_prompt_tokens"]
        context.n_cache_tokens = totals["total_cached_tokens"]
        context.n_output_tokens = totals["total_completion_tokens"]
        context.cost_usd = totals["total_cost_usd"]
        trajectory = Trajectory.model_validate(read).to_json_dict()
        (self.logs_dir / "trajectory.json").write_text(json.dumps(trajectory, indent=2))

    def _connection(self) -> Connection:
        given = self.model_connection
        found = Choice(given.api_key, given.user_supplied_base_url)
        return connect(
            self.model_name or "",
            read_json(self.options.models) if self.options.models else {},
            provider=given.provider,
            flags=Choice(self._model_api_key_name and found.key, self._base_url),
            found=found,
            api_format=given.model_api_format,
            variable=self._get_env,
        )

    def _command(self, model: str) -> list[str]:
        words = [self._program, "-p", "--verbose", "--model", model]
        words += ["--session-dir", str(self.environment_logs_dir / "sessions")]
        words += ["--session-id", self._session_id, "--append-system-prompt", _UNATTENDED]
        # The environment is made for this one task, and tasks change it outside their folder.
        words += ["--permission-mode", "bypassPermissions"]
        if self.options.reasoning_effort:
            words += ["--thinking", self.options.reasoning_effort]
        if self.options.disable_web_search:
            words += ["--exclude-tools", "web_fetch"]
        if self.skills_dir:
            words += ["--skill", self.skills_dir]
        return words + shlex.split(self.options.args)

    def _mcp_entry(self, server: Any) -> dict[str, Any]:
        if server.transport == "stdio":
            return {"command": server.command, "args": server.args}
        variables = self.mcp_header_env.refs.get(server.name, {})
        headers = {header: f"${{{variable}}}" for header, variable in variables.items()}
        kind = "sse" if server.transport == "sse" else "http"
        return {"type": kind, "url": server.url, "headers": headers}

    async def _upload(self, environment: BaseEnvironment, name: str, text: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, name)).write_text(text, encoding="utf-8")
            file.chmod(0o644)  # it arrives as root's, in a folder that only the agent can open
            await environment.upload_file(file, f"{_STATE}/{name}")

    async def _stop(self, environment: BaseEnvironment) -> None:
        """At a timeout Harbor only stops waiting, and omk would work and spend on while graded.

        SIGHUP lets it save its bill, and spares the servers that it started with nohup.
        """
        script = (
            f'pid=$(cat {_STATE}/pid) && kill -HUP "$pid" || exit 0; n=0; '
            'while grep -qs "^State:.[^Z]" "/proc/$pid/status"; do '
            f'[ $((n += 1)) -gt {_STOP_SECONDS * 10} ] && kill -KILL "$pid"; sleep 0.1; done'
        )
        try:
            await environment.exec(script, timeout_sec=2 * _STOP_SECONDS)
        except Exception as error:  # the timeout is still what Harbor has to hear of
            self.logger.warning("Cannot stop omk: %s", error)
