"""A model entry with its address, key, limits and price resolved."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from crew.models.prices import Pricing
from crew.teamfile.schema import LOCAL, ModelSpec


def is_openai(base_url: str) -> bool:
    return f".{urlsplit(base_url).hostname}".endswith(".api.openai.com")


@dataclass(frozen=True)
class Endpoint:
    entry: str  # its key under `models`
    spec: ModelSpec  # with variables expanded, and `name`, `base_url` and `api` filled in
    context_tokens: int
    max_output_tokens: int
    pricing: Pricing | None  # None if the price is unknown
    key: str = field(default="", repr=False)
    tiny: bool = False  # an embedded model whose commands are chosen by fixed rules

    @property
    def short(self) -> bool:
        """Whether agents on this model get the short profile: brief prompts and few commands."""
        return self.spec.profile == "short" if self.spec.profile else self.spec.name.startswith(LOCAL)
