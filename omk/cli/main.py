"""The `omk` command: picks what to run, and turns failures into messages and exit codes."""

import atexit
import contextlib
import gc
import importlib
import io
import os
import sys

from omk import __version__
from omk.errors import OmkError

_INTERRUPTED = (130, 143)  # by SIGINT or SIGTERM
_NOT_THE_APP = {"-p", "--print", "--inline", "-v", "--version", "-h", "--help"}


def main() -> None:
    if sys.getfilesystemencoding() == "ascii":
        # Commands and paths could hold no other letters, and only a new Python can change that.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    _keep_bytecode()
    # Start-up makes many objects and almost no garbage.
    gc.set_threshold(100_000, 10, 100)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a locale that lacks a character
    if _may_outlive_terminal(sys.argv[1:]):
        from omk.live.keeper import fork_session

        fork_session()
    code = run(sys.argv[1:])
    if code in _INTERRUPTED:
        from omk.system import leftovers

        leftovers.kill_all()
    _exit(code)


def _exit(code: int) -> None:
    """Exit without taking every module and object apart, unless threads must be waited for."""
    threading = sys.modules.get("threading")
    alone = not threading or sum(not x.daemon for x in threading.enumerate()) == 1
    if alone:
        atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
    if alone:
        os._exit(code)
    gc.freeze()  # spares the exit a last collection
    sys.exit(code)


def _keep_bytecode() -> None:
    """An installation that is read-only and was never compiled would be compiled at each start."""
    package = __file__.rsplit("/", 2)[0]
    if sys.pycache_prefix or sys.dont_write_bytecode or os.access(package, os.W_OK):
        return
    # Only an installer compiles this file. Others are there once the owner has run omk.
    if not os.access(f"{package}/__pycache__/__main__.{sys.implementation.cache_tag}.pyc", os.F_OK):
        from omk.config.paths import cache_dir

        sys.pycache_prefix = str(cache_dir() / "bytecode")


def _may_outlive_terminal(argv: list[str]) -> bool:
    """A guess from before the arguments are parsed. A needless keeper costs only a process."""
    words = set(argv[: argv.index("--") if "--" in argv else None])
    if "--bg" in words:
        return True
    return (
        os.isatty(0)
        and os.isatty(1)
        and not words & _NOT_THE_APP
        and argv[:1] not in (["attach"], ["dashboard"], ["demo"])
    )


def run(argv: list[str]) -> int:
    if argv in (["--version"], ["-v"]):
        print(__version__)
        return 0
    try:
        return _dispatch(argv)
    except OmkError as error:
        from omk.system.text import printable

        print(f"Error: {printable(str(error))}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
    except Exception as error:
        from omk.runtime.crash import write_crash_log

        log = write_crash_log(error)
        print(
            f"Error: omk failed unexpectedly ({type(error).__name__}). Details: {log}",
            file=sys.stderr,
        )
        return 1


def _dispatch(argv: list[str]) -> int:
    from omk.cli.args import SUBCOMMANDS

    try:
        os.getcwd()  # noqa: PTH109 (pathlib is not loaded yet)
    except OSError:
        raise OmkError("The working folder no longer exists. Change to one that does.") from None
    if "--offline" in argv[: argv.index("--") if "--" in argv else None]:
        from omk.config.paths import go_offline

        go_offline()
        argv.remove("--offline")
    if argv and argv[0] in SUBCOMMANDS:
        module = SUBCOMMANDS[argv[0]][0]
        command = importlib.import_module(f"omk.cli.{module}")
        code: int = command.main(
            argv if module in ("packages", "login", "live.command") else argv[1:]
        )
        return code
    from omk.cli.start import start

    gc.freeze()  # modules are never garbage, and a first collection would go through them all
    return start(argv)
