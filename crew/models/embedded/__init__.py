"""Models that run on this machine, with no key and no server to set up."""

from crew.models.embedded.provider import connect
from crew.models.embedded.weights import obtain

__all__ = ["connect", "obtain"]
