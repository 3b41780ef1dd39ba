"""`omk cluster`: certificates, a scheduler, a worker, and a check of them all."""

import argparse
import asyncio
import json
import os
import socket
import sys
from pathlib import Path
from typing import Any, NoReturn

from omk.api import UsageError, plural, printable, short_path
from omk.api.worker import installation

from .addresses import Address, parse_address, require_extra
from .certificates import Certificates, certificate_folder, read_certificates, save_certificates

USAGE = """\
usage: omk cluster certs [FOLDER]
       omk cluster scheduler ADDRESS
       omk cluster worker ADDRESS [--slots N] [--name NAME] [--host HOST] [--port N]
       omk cluster check ADDRESS

  certs      Make the files of mutual TLS, for every machine to have (~/.omk/agent/cluster)
  scheduler  Run a scheduler at ADDRESS, such as tls://10.0.0.5:8786
  worker     Run a worker for the scheduler at ADDRESS
  check      List the workers, and say whether each has this very omk

  --cluster-certs FOLDER  Where the certificates are, if they are not in the usual folder
  --slots N               Agents and checks at a time (4)
  --name NAME             What the worker is shown as (this machine's name and the process id)
  --host HOST, --port N   Where the scheduler reaches the worker (the nearest address, any port)"""
_MAX_SLOTS = 999
_ANSWER_SECONDS = 20


class _Parser(argparse.ArgumentParser):
    """A parser that raises UsageError where argparse would exit."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See omk cluster --help.")


async def main(argv: list[str]) -> int:
    if not argv or {"-h", "--help"} & set(argv):
        print(USAGE)
        return 0
    args = _parse(argv)
    require_extra()
    if args.verb == "certs":
        save_certificates(folder := certificate_folder(args.folder))
        print(
            f"Made {short_path(folder)}. Copy it to the scheduler and to each worker, and to "
            "nobody else:\nwhoever has it can run code on all of them."
        )
        return 0
    address = parse_address(args.address)
    if args.cluster_certs and not address.tls:
        raise UsageError("--cluster-certs has no effect unless the address starts with tls://.")
    certificates = (
        read_certificates(certificate_folder(args.cluster_certs)) if address.tls else None
    )
    if args.verb == "check":
        return await _check(address, certificates)
    options = _worker(args, address) if args.verb == "worker" else _scheduler(address)
    return _become_server(options | {"role": args.verb, "certificates": certificates})


def _become_server(options: dict[str, Any]) -> NoReturn:
    script = Path(__file__).with_name("servers.py")
    os.execv(sys.executable, [sys.executable, "-P", str(script), json.dumps(options)])


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = _Parser(add_help=False, allow_abbrev=False)
    verbs = parser.add_subparsers(dest="verb", required=True)
    verbs.add_parser("certs").add_argument("folder", nargs="?")
    made = {x: verbs.add_parser(x, allow_abbrev=False) for x in ("scheduler", "worker", "check")}
    for verb in made.values():
        verb.add_argument("address")
        verb.add_argument("--cluster-certs")
    made["worker"].add_argument("--slots", type=int, default=4)
    made["worker"].add_argument("--name")
    made["worker"].add_argument("--host")
    made["worker"].add_argument("--port", type=int, default=0)
    return parser.parse_args(argv)


def _scheduler(address: Address) -> dict[str, Any]:
    return {
        "host": address.host,
        "port": address.port,
        "failure": f"Cannot listen at {address}",
        "advice": "Name an address of this machine, and a port that is free.",
    }


def _worker(args: argparse.Namespace, scheduler: Address) -> dict[str, Any]:
    if not (1 <= args.slots <= _MAX_SLOTS and 0 <= args.port <= 0xFFFF):
        raise UsageError(f"--slots takes from 1 to {_MAX_SLOTS}, and --port up to 65535.")
    if args.host:  # the same rule holds for its own address
        parse_address(str(Address(args.host, args.port, scheduler.tls)))
    return {
        "scheduler": str(scheduler),
        "scheduler_host": scheduler.host,
        "host": args.host,
        "port": args.port,
        "slots": args.slots,
        "name": args.name or f"{socket.gethostname().partition('.')[0]}-{os.getpid()}",
        "failure": f"Cannot join the scheduler at {scheduler}",
        "advice": "Check that it runs, with the same certificates, and that the name is free.",
    }


async def _check(address: Address, certificates: Certificates | None) -> int:
    from .client.connection import Scheduler, WorkerInfo, connect, describe

    async def objection(scheduler: Scheduler, worker: WorkerInfo) -> str | None:
        try:
            return await asyncio.wait_for(scheduler.objection(worker, own), _ANSWER_SECONDS)
        except OSError:
            return f"the scheduler cannot reach it at {worker.address}"

    own = installation()
    async with connect(address, certificates) as scheduler:
        workers = await scheduler.workers()
        objections = await asyncio.gather(*(objection(scheduler, x) for x in workers))
    width = max((len(worker.name) for worker in workers), default=0)
    for worker, problem in zip(workers, objections, strict=True):
        state = f"cannot be used: {problem}" if problem else "ok"
        print(printable(f"{worker.name:<{width}}  {plural(worker.slots, 'slot'):>8}  {state}"))
    if not workers:
        print(f"There is no worker. Start one with: omk cluster worker {address}")
        return 1
    usable = [worker for worker, problem in zip(workers, objections, strict=True) if not problem]
    slots = plural(sum(worker.slots for worker in usable), "slot")
    print(
        f"{len(usable)} of {plural(len(workers), 'worker')} ready for omk {describe(own)}: {slots}"
    )
    return 0 if len(usable) == len(workers) else 1
