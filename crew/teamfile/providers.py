"""The table of model providers: all that is known to differ from one to another before the first request."""

from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit


@dataclass(frozen=True)
class ProviderEntry:
    """The defaults describe any server that speaks Chat Completions."""

    url: str = ""
    url_variable: str = ""  # holds another address
    url_suffix: str = ""  # the end of the path, which that variable leaves out
    key_variable: str = ""
    api: str = "chat"
    default_model: str = ""
    # If set, its key alone selects it, for its default model or for a name that holds this. Earlier rows win.
    own_names: str = ""
    limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"  # on Chat Completions
    effort_field: Literal["reasoning_effort", "reasoning"] = "reasoning_effort"  # likewise; the second is an object
    refused_efforts: tuple[str, ...] = ()
    # `key` sends a `prompt_cache_key`. `marks` puts `cache_control` on the messages of a Claude model.
    cache: Literal["key", "marks"] | None = None
    quirks: tuple[str, ...] = ()  # flags of `crew.models.quirks`, which need not be learnt from a refusal
    longest_call_id: int | None = None
    free: bool = False


PROVIDERS = {
    "openai": ProviderEntry(
        "https://api.openai.com/v1",
        url_variable="OPENAI_BASE_URL",
        key_variable="OPENAI_API_KEY",
        api="responses",
        default_model="gpt-6.1-terra",
        limit_field="max_completion_tokens",
        cache="key",
        longest_call_id=40,
    ),
    "anthropic": ProviderEntry(
        "https://api.anthropic.com/v1",
        url_variable="ANTHROPIC_BASE_URL",
        url_suffix="/v1",
        key_variable="ANTHROPIC_API_KEY",
        api="messages",
        default_model="claude-sonnet-5-5",
        own_names="claude-",
    ),
    "gemini": ProviderEntry(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable="GEMINI_API_KEY",
        default_model="gemini-3.8-flash",
        own_names="gemini-",
        quirks=("signed_calls",),
    ),
    "openrouter": ProviderEntry(
        "https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        default_model="openai/gpt-6.1-terra",
        own_names="/",
        effort_field="reasoning",
        cache="marks",
    ),
    "deepseek": ProviderEntry(
        "https://api.deepseek.com",
        key_variable="DEEPSEEK_API_KEY",
        default_model="deepseek-v4-flash",
        refused_efforts=("minimal", "medium"),
        quirks=("reasoned_calls",),
    ),
    "groq": ProviderEntry(
        "https://api.groq.com/openai/v1",
        key_variable="GROQ_API_KEY",
        default_model="openai/gpt-oss-120b",
        limit_field="max_completion_tokens",
        refused_efforts=("minimal",),
    ),
    "mistral": ProviderEntry(
        "https://api.mistral.ai/v1",
        key_variable="MISTRAL_API_KEY",
        default_model="mistral-medium-latest",
        cache="key",
        quirks=("bridge", "short_ids"),
    ),
    "azure": ProviderEntry(
        url_variable="AZURE_OPENAI_ENDPOINT",
        url_suffix="/openai/v1",
        key_variable="AZURE_OPENAI_API_KEY",
        limit_field="max_completion_tokens",
        cache="key",
        longest_call_id=40,
    ),
    "ollama": ProviderEntry("http://localhost:11434/v1", free=True),
    "lmstudio": ProviderEntry("http://localhost:1234/v1", free=True),
}
ANY_SERVER = ProviderEntry()


def provider_at(url: str) -> str | None:
    """The hosted provider whose address this is. A local port says nothing of what listens there."""
    host = f".{urlsplit(url).hostname}"
    hosted = ((name, entry.url) for name, entry in PROVIDERS.items() if entry.url.startswith("https:"))
    return next((name for name, own in hosted if host.endswith(f".{urlsplit(own).hostname}")), None)


def split_name(name: str) -> tuple[str | None, str]:
    """Split `PROVIDER:NAME`. Any other name is returned whole, with no provider."""
    provider, colon, rest = name.partition(":")
    return (provider.lower(), rest.strip()) if colon and provider.lower() in PROVIDERS else (None, name)
