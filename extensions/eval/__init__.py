"""`omk eval`: measure models on your own work. Until it is used, nothing more is loaded."""

from omk.api import Context, Extension


def activate(omk: Extension) -> None:
    @omk.subcommand("eval")
    async def evaluate(argv: list[str], ctx: Context) -> int | list[str]:
        """measure models on cases from your sessions and commits"""
        from .cli import main

        return await main(argv, ctx)

    if omk.flag_given("eval-job"):  # only `omk eval` passes it, so --help does not list it
        from .jobs import register

        register(omk)
