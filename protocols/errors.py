"""Crew's exceptions. Each message gives the cause and what to do about it."""


class CrewError(Exception):
    """Something that the user can fix: bad usage, a bad team file, a damaged store."""


class CommandError(Exception):
    """A model's mistake, or a command that failed. It goes back to the model as the command's result."""


class NoChange(CommandError):
    """An edit that would leave its file as it is."""


class Halt(Exception):
    """The run cannot go on now, but can be resumed: a spent budget, a bad key, a full disk."""

    def __init__(self, reason: str, limit: str = "") -> None:
        super().__init__(reason)
        self.limit = limit  # as in `RunEnded`


def first_cause(error: BaseException) -> BaseException:
    """The first error inside any exception groups, in which task groups wrap even a single error."""
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
