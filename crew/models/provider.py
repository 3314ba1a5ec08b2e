"""The interface of a model provider, and the ways in which a call can fail."""

from collections.abc import Callable
from typing import Literal, Protocol

from crew.protocols.conversation import Completion, Request
from crew.protocols.records import Cost

# Pieces of a reply as it streams. A status says what is happening before the first, and replaces the last status.
Listener = Callable[[Literal["text", "reasoning", "status"], str], None]


class Fault(Exception):
    """A failed call. Its message is for a person, and gives the cause and the fix."""

    def __init__(self, message: str, usage: Cost | None) -> None:
        super().__init__(message)
        self.usage = usage  # Cost() if it was free, as an HTTP error is; None if unknown


class Transient(Fault):
    """A failure that may pass, so the call is retried after a wait."""

    def __init__(self, message: str, usage: Cost | None, retry_after: float = 0, shared: bool = False) -> None:
        super().__init__(message, usage)
        self.retry_after = retry_after
        self.shared = shared  # a rate limit, for which the whole team should pause


class Adapted(Fault):
    """The provider has learnt a quirk of this server, so the call is retried at once in the new form."""

    def __init__(self, message: str, usage: Cost | None, notice: str = "") -> None:
        super().__init__(message, usage)
        self.notice = notice  # for the person, if the new form leaves something out


class Overflow(Fault):
    """The conversation is longer than the model takes."""

    def __init__(self, message: str, usage: Cost | None, window: int | None = None) -> None:
        super().__init__(message, usage)
        self.window = window  # in tokens, if the server said


class Refused(Fault):
    """This conversation will never be accepted, as with a content filter. Others may be."""


class Fatal(Fault):
    """No call will work until a person acts: a bad key, an unknown model."""


class Exhausted(Fatal):
    """The account or the model does not allow this much. A smaller request may fit, or a fallback may serve."""

    def __init__(
        self,
        message: str,
        usage: Cost | None,
        *,
        most_output: int | None = None,
        lasting: bool = False,
        allowance: int = 0,
        excess: int = 0,
    ) -> None:
        super().__init__(message, usage)
        self.most_output = most_output  # the largest output limit that would be accepted, if the server said
        self.lasting = lasting  # whether that is the model's own, and so the same for every request
        self.allowance, self.excess = allowance, excess  # a minute's tokens, and how far this request is over them


class Prepared(Protocol):
    """A request, shaped for its provider."""

    @property
    def size(self) -> int:
        """Its length in bytes, which no tokenizer's count exceeds. Images count as `image_tokens` instead."""

    @property
    def image_tokens(self) -> int:
        """The most that its images can be billed as."""

    async def send(self, listener: Listener) -> Completion:
        """Make one attempt, which cancellation aborts. Raises a `Fault`."""


class Provider(Protocol):
    def prepare(self, request: Request) -> Prepared: ...

    async def aclose(self) -> None: ...
