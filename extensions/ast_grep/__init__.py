"""Search and rewriting by syntax tree, on ast-grep. Off unless asked for.

The folder is not called `ast`, because type checkers would take it for Python's own module.
"""

from omk.api import Context, Extension


def activate(omk: Extension) -> None:
    def load(ctx: Context) -> None:
        from .tools import register

        register(omk)

    omk.toolset("ast", "search and rewrite code by its syntax", load)
