"""The command-line flags that extensions declare."""

from collections.abc import Sequence

from msgspec import Struct

from omk.api.extension import FlagValue


class Flag(Struct, frozen=True):
    """One flag, and the extension that declared it."""

    name: str
    default: bool | str | list[str]
    description: str
    owner: str


class Flags:
    """The declared flags. Each value is looked up at once, and the CLI checks the line later."""

    def __init__(self, argv: Sequence[str] = (), reserved: frozenset[str] = frozenset()) -> None:
        self._argv = list(argv[: argv.index("--")] if "--" in argv else argv)
        self._reserved = reserved
        self.declared: dict[str, Flag] = {}

    def declare(self, name: str, default: FlagValue, description: str, owner: str) -> FlagValue:
        option = f"--{name}"
        if not isinstance(default, bool | str | list):
            raise TypeError(f"the default of {option} must be False, a string or a list")
        taken = self.declared.get(name)
        if option in self._reserved or (taken and taken.owner != owner):
            raise ValueError(f"{option} already belongs to {taken.owner if taken else 'omk'}")
        self.declared[name] = Flag(name, default, description, owner)
        if isinstance(default, bool):
            return option in self._argv or default
        values = []
        for at, word in enumerate(self._argv):
            if word == option:
                values += self._argv[at + 1 : at + 2]
            elif word.startswith(f"{option}="):
                values.append(word.partition("=")[2])
        if not values:
            return default
        return values if isinstance(default, list) else values[-1]

    def is_given(self, name: str) -> bool:
        return any(word.partition("=")[0] == f"--{name}" for word in self._argv)

    def withdraw(self, owner: str) -> None:
        """An extension that did not load cannot honour its flags, so they must be refused."""
        self.declared = {name: x for name, x in self.declared.items() if x.owner != owner}
