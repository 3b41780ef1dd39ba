"""The errors that users see as a message instead of a traceback."""


class OmkError(Exception):
    """A failure whose text names the cause and the way out."""

    exit_code = 1


class UsageError(OmkError):
    """The command line is wrong."""

    exit_code = 2


class Stopped(OmkError):
    """The user stopped the work."""

    def __init__(self, message: str = "Stopped.") -> None:
        super().__init__(message)


class ModelFault(OmkError):
    """The `__cause__` of an error that is the model's own doing: it loops, or gives no answer."""
