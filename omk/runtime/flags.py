"""The command-line flags that extensions declare."""

from collections.abc import Sequence
from dataclasses import dataclass

from omk.api.extension import FlagValue


@dataclass(frozen=True)
class Flag:
    name: str
    default: bool | str
    description: str
    owner: str


class Flags:
    """Values are looked up as flags are declared. The CLI checks the whole line afterwards."""

    def __init__(self, argv: Sequence[str] = (), reserved: frozenset[str] = frozenset()) -> None:
        self._argv = list(argv[: argv.index("--")] if "--" in argv else argv)
        self._reserved = reserved
        self.declared: dict[str, Flag] = {}

    def declare(self, name: str, default: FlagValue, description: str, owner: str) -> FlagValue:
        option = f"--{name}"
        if not isinstance(default, bool | str):
            raise TypeError(f"the default of {option} must be False or a string")
        taken = self.declared.get(name)
        if option in self._reserved or (taken and taken.owner != owner):
            raise ValueError(f"{option} already belongs to {taken.owner if taken else 'omk'}")
        self.declared[name] = Flag(name, default, description, owner)
        if isinstance(default, bool):
            return option in self._argv or default
        value = default
        for word, following in zip(self._argv, [*self._argv[1:], default], strict=False):
            if word == option:
                value = following
            elif word.startswith(f"{option}="):
                value = word.partition("=")[2]
        return value
