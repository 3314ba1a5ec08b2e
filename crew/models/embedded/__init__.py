"""Models that run on this machine, with no server and no key."""

from crew.models.embedded.provider import connect
from crew.models.embedded.weights import obtain

__all__ = ["connect", "obtain"]
