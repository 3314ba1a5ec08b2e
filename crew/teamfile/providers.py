"""The table of model providers. The `api` key, address handling and `connect` are all derived from it."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any
from urllib.parse import urlsplit

LOCAL = "local:"  # how the name of an embedded model starts


@dataclass(frozen=True)
class ProviderEntry:
    target: str  # "module" or "module:name" of something with `connect(endpoint)`; imported on first use
    path: str = ""  # for an HTTP API: where requests go, under `base_url`
    host: str = ""  # for an HTTP API: the host on which it is the default
    prefix: str = ""  # for a model that runs on this machine: how its name starts

    def load(self) -> Any:
        return resolve_name(self.target)


PROVIDERS = {
    "chat": ProviderEntry("crew.models.apis.chat:API", path="chat/completions"),
    "responses": ProviderEntry("crew.models.apis.responses:API", path="responses", host="api.openai.com"),
    "messages": ProviderEntry("crew.models.apis.messages:API", path="messages", host="api.anthropic.com"),
    "embedded": ProviderEntry("crew.models.embedded", prefix=LOCAL),
}


def http_apis() -> dict[str, ProviderEntry]:
    """The providers that a model's `api` key can name."""
    return {name: entry for name, entry in PROVIDERS.items() if entry.path}


def default_api(base_url: str) -> str:
    host = f".{urlsplit(base_url).hostname}"
    return next((name for name, entry in PROVIDERS.items() if entry.host and host.endswith(f".{entry.host}")), "chat")


def local_provider(model_name: str) -> ProviderEntry | None:
    """The provider that runs this model on this machine, or None if it is behind a server."""
    return next((entry for entry in PROVIDERS.values() if entry.prefix and model_name.startswith(entry.prefix)), None)
