"""A model entry with its address, key, limits and price resolved."""

from dataclasses import dataclass, field

from crew.models.prices import Pricing
from crew.models.provider import Provider
from crew.teamfile.providers import ANY_SERVER, PROVIDERS, ProviderEntry
from crew.teamfile.schema import LOCAL, ModelSpec

OUTPUT_TOKENS = 4096  # the default output limit of a model that does not reason


@dataclass(frozen=True)
class Endpoint:
    entry: str  # its key under `models`
    # With variables expanded, and `name`, `base_url` and `api` filled in. So are `provider`, unless the server is
    # unknown, and `api_key_env`, unless no key is sent.
    spec: ModelSpec
    context_tokens: int
    max_output_tokens: int
    pricing: Pricing | None  # None if the price is unknown
    key: str = field(default="", repr=False)
    tiny: bool = False  # an embedded model whose commands are chosen by fixed rules
    reasoning_output_tokens: int = 0  # the output limit once a reply has shown that the model reasons
    chosen_provider: str | None = None  # `spec.provider`, unless that was only recognised from the address
    chosen_by_key: bool = False  # nothing named the provider, but its key was set
    stand_in: Provider | None = None  # answers in place of a server, in a test

    @property
    def provider(self) -> ProviderEntry:
        return PROVIDERS[self.spec.provider] if self.spec.provider else ANY_SERVER

    @property
    def short(self) -> bool:
        """Whether agents on this model get the short profile: brief prompts and few commands."""
        return self.spec.profile == "short" if self.spec.profile else self.spec.name.startswith(LOCAL)

    def pin(self, spec: ModelSpec) -> ModelSpec:
        """The entry as a run stores it, so that a resume has the same model whatever the environment says by then."""
        if self.stand_in:
            return spec
        return spec.model_copy(update={"name": self.spec.name, "provider": self.chosen_provider})
