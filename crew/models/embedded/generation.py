"""One generation as the engine is asked for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crew.protocols.conversation import Completion, Request

RETRY_TEMPERATURE = 0.7  # after a failure, a model that takes its likeliest words would only repeat itself


@dataclass(frozen=True)
class Generation:
    request: Request | None  # plain text with no tools; with none, the model is not asked
    temperature: float = 0
    grammar: str = ""  # in llguidance's Lark; without one, the reply is free
    read: Callable[[str], Completion] = Completion

    @property
    def options(self) -> dict[str, Any]:
        sampling = {"temperature": self.temperature, "top_k": 20, "top_p": 0.9}
        return sampling | ({"grammar": f"%llguidance {{}}\n{self.grammar}"} if self.grammar else {})
