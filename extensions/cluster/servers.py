"""Runs Dask's scheduler and workers, in a process of their own.

It is started by its path, so it imports nothing of the extension. Its options are the JSON of its
argument or, to keep a key out of the process list, of its input.
"""

import asyncio
import contextlib
import json
import logging
import signal
import sys
import tempfile
from typing import Any

import dask
from distributed import Scheduler, Security, Worker
from distributed.utils import get_ip

_CONFIG = {
    # Even without a dashboard, each process would serve its logs over HTTP, with no certificate.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.allowed-failures": 0,
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.worker-ttl": "60s",
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.limit": "30s",
}
_NO_DASHBOARD: dict[str, Any] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
_JOIN_SECONDS = 15


def security(certificates: Any) -> Security:
    """Mutual TLS with an authority and a member's PEM, or with None, plain TCP."""
    if not certificates:
        return Security(require_encryption=False)
    authority, member = certificates
    members = {f"tls_{role}_cert": member for role in ("client", "scheduler", "worker")}
    return Security(require_encryption=True, tls_ca_file=authority, **members)


def _scheduler(options: dict[str, Any]) -> Scheduler:
    return Scheduler(
        host=options["host"],
        port=options["port"],
        protocol="tls" if options["certificates"] else "tcp",
        security=security(options["certificates"]),
        **_NO_DASHBOARD,
    )


def _worker(options: dict[str, Any], scratch: str, **more: Any) -> Worker:
    return Worker(
        options["scheduler"],
        # With no host, Dask would find its own by way of a public address.
        host=options["host"] or get_ip(options["scheduler_host"]),
        port=options["port"],
        nthreads=options["slots"],
        security=security(options["certificates"]),
        local_directory=scratch,
        memory_limit=0,
        **_NO_DASHBOARD,
        **more,
    )


async def _run_scheduler(options: dict[str, Any], scratch: str) -> None:
    async with _scheduler(options) as scheduler:
        print(f"The scheduler is at {scheduler.address}", flush=True)
        await scheduler.finished()


async def _run_worker(options: dict[str, Any], scratch: str) -> None:
    patience: int | None = _JOIN_SECONDS
    while True:  # a Dask worker ends when it loses its scheduler
        async with _worker(
            options, scratch, name=options["name"], death_timeout=patience
        ) as worker:
            print(f"The worker {worker.name} has joined {options['scheduler']}", flush=True)
            await worker.finished()
        print("It has lost the scheduler, and waits for it.", flush=True)
        patience = None


async def _run_local(options: dict[str, Any], scratch: str) -> None:
    """A Dask worker only relays to an omk of its own, so all can share this process."""
    async with _scheduler(options) as scheduler:
        options = options | {"scheduler": scheduler.address}
        names = (f"local-{number}" for number in range(1, options["workers"] + 1))
        await asyncio.gather(*(_worker(options, scratch, name=name) for name in names))
        print(scheduler.address, flush=True)
        await scheduler.finished()


async def _run(options: dict[str, Any]) -> None:
    role = {"scheduler": _run_scheduler, "worker": _run_worker, "local": _run_local}
    with tempfile.TemporaryDirectory(prefix="omk-dask-") as scratch:
        running = asyncio.create_task(role[options["role"]](options, scratch))
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, running.cancel)
        with contextlib.suppress(asyncio.CancelledError):
            await running


def main() -> None:
    options = json.loads(sys.argv[1] if sys.argv[1:] else sys.stdin.read())
    dask.config.set(_CONFIG)
    logging.disable(logging.CRITICAL)  # Dask logs a traceback for every client that goes away
    try:
        asyncio.run(_run(options))
    except (OSError, RuntimeError) as error:
        reason = str(error.__cause__ or error) or "no answer"
        sys.exit(f"Error: {options['failure']} ({reason.rstrip('.')}). {options['advice']}".strip())


if __name__ == "__main__":
    main()
