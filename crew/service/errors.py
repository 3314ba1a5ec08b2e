"""Why a client's request is refused. Any other `CrewError` means that the run or the server cannot do it now."""

from crew.protocols.errors import CrewError


class NotFound(CrewError):
    """No such run, team or file."""


class Forbidden(CrewError):
    """More than a client may ask for."""


class Busy(CrewError):
    """The server is full or shutting down, so the client should retry later."""
