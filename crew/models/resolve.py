"""Fills in a model entry from the environment and the price list, and connects to its provider."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from crew.models.endpoint import Endpoint, is_openai
from crew.models.loose_json import encode
from crew.models.prices import FREE, ListPrice, Pricing, Rates, look_up
from crew.models.provider import Provider
from crew.protocols.errors import CrewError
from crew.teamfile.providers import LOCAL, PROVIDERS, default_api, http_apis, local_provider
from crew.teamfile.schema import ModelSpec

OPENAI_URL = "https://api.openai.com/v1"
OPENAI_MODEL = "gpt-6.1-terra"

_PRIVATE_HOST = re.compile(r"[\d.]+|[^.]+|.+\.(local|localhost|internal|lan)")
_RESERVED_PARAMS = {
    "Set `max_output_tokens` on the model instead": "max_tokens max_completion_tokens max_output_tokens "
    "max_new_tokens n_predict num_predict ignore_eos",
    "Set `name` or `fallback` on the model instead": "model models",
    "Set `stream` on the model instead": "stream stream_options",
    "Remove it, as the budget cannot bound what it costs": "n n_cmpl candidate_count best_of background "
    "web_search_options prediction",
    "Remove it, as Crew writes the conversation": "messages input instructions prompt tools functions conversation "
    "previous_response_id",
}
_NESTED_PARAMS = ("extra_body", "options", "generation_config")  # some servers lift these into the request


def resolve(entry: str, spec: ModelSpec, environ: Mapping[str, str]) -> Endpoint:
    """Fill in all that an entry leaves out. Its variables are expanded already."""
    try:
        _check_params(spec)
        spec = spec.model_copy(update={"name": _name(spec, environ)})
        if local_provider(spec.name):
            return _sized(entry, spec, FREE, spec.context_tokens or 8192, 1024)
        return _remote(entry, spec, environ)
    except CrewError as error:
        raise CrewError(f"Model '{entry}': {error}") from None


def connect(endpoint: Endpoint) -> Provider:
    entry = local_provider(endpoint.spec.name) or PROVIDERS[str(endpoint.spec.api)]
    provider: Provider = entry.load().connect(endpoint)
    return provider


def _remote(entry: str, spec: ModelSpec, environ: Mapping[str, str]) -> Endpoint:
    url = _url(_tidy(spec.base_url) or _tidy(environ.get("OPENAI_BASE_URL", "")) or OPENAI_URL)
    key = _key(spec, url, environ)
    spec = spec.model_copy(update={"base_url": url, "api": spec.api or default_api(url)})
    listed = None if spec.price and spec.context_tokens else look_up(spec.name, url)
    pricing: Pricing | None = None
    if price := spec.price:
        cached = price.input if price.cached_input is None else price.cached_input
        pricing = Rates(price.input, price.output, cached, price.input)
    elif listed:
        pricing = ListPrice(listed, str(spec.params.get("service_tier") or ""))
    window = spec.context_tokens or (listed.context_window if listed else None) or 128_000
    return _sized(entry, spec, pricing, window, 4096, key)


def _sized(entry: str, spec: ModelSpec, pricing: Pricing | None, window: int, usual: int, key: str = "") -> Endpoint:
    output = spec.max_output_tokens or max(min(usual, window // 4), 1)
    if output >= window:
        raise CrewError(
            f"`max_output_tokens` ({output}) leaves no room for a prompt in a context of {window} tokens. "
            "Lower it, or raise `context_tokens`."
        )
    return Endpoint(entry, spec, window, output, pricing, key)


def _tidy(pasted: str) -> str:
    return pasted.strip(" \t\r\n\u00a0\u200b\ufeff\"'`“”‘’")


def _name(spec: ModelSpec, environ: Mapping[str, str]) -> str:
    if name := _tidy(spec.name) or _tidy(environ.get("CREW_MODEL", "")):
        return name
    if _tidy(spec.base_url):
        raise CrewError("it has a `base_url` but no `name`. Set `name` to what that server calls the model.")
    hints = (spec.api_key_env, environ.get("OPENAI_API_KEY", ""), environ.get("OPENAI_BASE_URL", ""))
    return OPENAI_MODEL if any(map(_tidy, hints)) else LOCAL


def _url(given: str) -> str:
    try:
        parts = urlsplit(given if "://" in given else f"//{given}")
        host, port = parts.hostname or "", parts.port
        host.encode("idna")
    except ValueError:
        host = ""
    if not host or parts.scheme not in ("", "http", "https") or re.search(r"\s", given):
        # The address is not quoted, as it may hold a password.
        raise CrewError(f"`base_url` (or OPENAI_BASE_URL) is not an HTTP address. Write it like {OPENAI_URL}.")
    scheme = parts.scheme or ("http" if port != 443 and _PRIVATE_HOST.fullmatch(host) else "https")
    path = parts.path.rstrip("/")
    for api in http_apis().values():
        path = path.removesuffix(f"/{api.path}")
    if not path and host == "api.openai.com":
        path = "/v1"
    return parts._replace(scheme=scheme, path=path, fragment="").geturl()


def _key(spec: ModelSpec, url: str, environ: Mapping[str, str]) -> str:
    named = _tidy(spec.api_key_env).removeprefix("$")
    has_login = "@" in urlsplit(url).netloc
    if named and has_login:
        raise CrewError("`base_url` holds a login and `api_key_env` names a key, but only one can be sent. Remove one.")
    variable = named or ("" if _tidy(spec.base_url) or has_login else "OPENAI_API_KEY")
    key = _tidy(environ.get(variable, "")).removeprefix("Bearer ")
    if named and not key:
        if re.fullmatch(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]{1,24}", named):
            raise CrewError(f"`api_key_env` names {named}, which is not set. Set it to the key.")
        raise CrewError("`api_key_env` names no variable that is set. It takes a variable's name, not the key itself.")
    if not key and is_openai(url):
        advice = "Set OPENAI_API_KEY" if variable else "With a `base_url`, add `api_key_env: OPENAI_API_KEY`"
        raise CrewError(f"OpenAI needs a key. {advice}; for another server, set `base_url`.")
    if not (key.isascii() and key.isprintable()):
        raise CrewError(f"the key in {variable} holds a line break or a character that no key has. Copy it again.")
    return key


def _check_params(spec: ModelSpec) -> None:
    try:
        encode(spec.params)
    except TypeError as error:
        raise CrewError(f"`params` cannot be sent as JSON ({error}). Put quotes round its keys.") from None
    nested = [name for key in _NESTED_PARAMS if isinstance(inner := spec.params.get(key), dict) for name in inner]
    for advice, names in _RESERVED_PARAMS.items():
        for name in map(str, [*spec.params, *nested]):
            if name.strip().lower() in names.split():
                raise CrewError(f"`params` cannot hold `{name}`. {advice}.")
