"""Imports litellm so that it stays off the network, the terminal and the user's `.env` files."""

import logging
import os
import sys
import threading
import warnings
from contextvars import ContextVar
from functools import cache
from typing import Any

from omk.ai.transport.httpx_pools import load_httpx

_SWITCHES = {
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",  # its default loads a .env file
    # A place that exists and holds nothing: logins live in auth.json alone.
    "GITHUB_COPILOT_TOKEN_DIR": os.devnull,
    "CHATGPT_TOKEN_DIR": os.devnull,
}
_importing = threading.Lock()
finish_reasons: ContextVar[list[str]] = ContextVar("finish_reasons")
"""Gathers the provider's own finish reasons for the request of the current task."""


def load_litellm() -> Any:
    """The module. The first call takes seconds, so make it in a thread."""
    with _importing:
        return _load()


def loaded_litellm() -> Any:
    """The module, or None if it has not been imported yet."""
    return _load() if _load.cache_info().currsize else None


@cache
def _load() -> Any:
    load_httpx()
    _offer_switches()
    import litellm

    from omk.ai.litellm import transport

    transport.install()
    for name in ("LiteLLM", "LiteLLM Router", "LiteLLM Proxy"):
        logger = logging.getLogger(name)
        logger.handlers = [logging.NullHandler()]
        logger.propagate = False
    # Its data models draw warnings, which would land on the user's screen.
    warnings.filterwarnings("ignore", module=r"(litellm|pydantic)\b")
    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    litellm.REPEATED_STREAMING_CHUNK_LIMIT = sys.maxsize  # a hundred equal deltas are valid text
    # Bedrock refuses a history of tool calls without tools, unless litellm may add a stand-in.
    litellm.modify_params = True
    _watch_finish_reasons()
    return litellm


def _watch_finish_reasons() -> None:
    """litellm turns `error`, `malformed_tool_use` and any reason that it does not know into
    "stop", and keeps no trace of it. Its table is the one place that sees them all."""
    from litellm.litellm_core_utils import core_helpers

    class Watched(dict[str, str]):
        """A table of finish reasons that records each look-up."""

        def get(self, reason: Any, *default: Any) -> Any:
            if reason and isinstance(reason, str):
                finish_reasons.get([]).append(reason)
            return super().get(reason, *default)

    if table := vars(core_helpers).get("_FINISH_REASON_MAP"):  # a later litellm may lack it
        vars(core_helpers)["_FINISH_REASON_MAP"] = Watched(table)


def _offer_switches() -> None:
    """litellm reads its switches from the environment, also long after the import. Setting them
    would hand them to every command that omk runs, so they only answer a look-up by name: they
    are in no copy of the environment, and no child process has them. A user's own values win."""

    class Environment(type(os.environ)):  # type: ignore[misc]
        """`os.environ`, with litellm's switches as defaults."""

        def __getitem__(self, name: str) -> Any:
            try:
                return super().__getitem__(name)
            except KeyError:
                if name in _SWITCHES:
                    return _SWITCHES[name]
                raise

    os.environ.__class__ = Environment
