"""The table of APIs through which a model can be called. The `api` key and `connect` are derived from it."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

LOCAL = "local:"  # how the name of an embedded model starts


@dataclass(frozen=True)
class ApiEntry:
    target: str  # "module" or "module:name" of something with `connect(endpoint)`; imported on first use
    path: str = ""  # for an HTTP API: where requests go, under `base_url`
    prefix: str = ""  # for a model that runs on this machine: how its name starts

    def load(self) -> Any:
        return resolve_name(self.target)


APIS = {
    "chat": ApiEntry("crew.models.apis.chat:API", path="chat/completions"),
    "responses": ApiEntry("crew.models.apis.responses:API", path="responses"),
    "messages": ApiEntry("crew.models.apis.messages:API", path="messages"),
    "embedded": ApiEntry("crew.models.embedded", prefix=LOCAL),
}


def http_apis() -> dict[str, ApiEntry]:
    """The APIs that a model's `api` key can name."""
    return {name: entry for name, entry in APIS.items() if entry.path}


def local_api(model_name: str) -> ApiEntry | None:
    """What runs this model on this machine, or None if it is behind a server."""
    return next((entry for entry in APIS.values() if entry.prefix and model_name.startswith(entry.prefix)), None)
