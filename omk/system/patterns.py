"""Regular expressions that cost nothing until they are used."""

import re
from typing import Any, AnyStr, cast


class _Uncompiled:
    """A stand-in for a pattern. It takes over each of the pattern's methods when first asked."""

    def __init__(self, source: Any, flags: int) -> None:
        self._source = source
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        value = getattr(re.compile(self._source, self._flags), name)
        setattr(self, name, value)
        return value


def lazy_pattern(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """`re.compile` for a module that every start imports.

    Call the result's methods: the functions of `re` do not take it.
    """
    return cast("re.Pattern[AnyStr]", _Uncompiled(source, flags))
