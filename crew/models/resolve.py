"""Fills in a model entry from the environment and the price list, and connects to its provider."""

from collections.abc import Mapping
from dataclasses import replace

from crew.models.access import address, choose_model, credential
from crew.models.endpoint import OUTPUT_TOKENS, Endpoint
from crew.models.loose_json import encode
from crew.models.prices import FREE, ListPrice, Pricing, Rates, look_up
from crew.models.provider import Provider
from crew.models.reasoning import reasons
from crew.protocols.errors import CrewError
from crew.teamfile.apis import APIS, local_api
from crew.teamfile.providers import ANY_SERVER, PROVIDERS, provider_at
from crew.teamfile.schema import ModelSpec
from crew.teamfile.setup import DEFAULT_USD

_REASONING_OUTPUT_TOKENS = 16_000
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
        provider, name, by_key = choose_model(spec, environ)
        if local_api(name):
            spec = spec.model_copy(update={"name": name, "provider": None})
            return _sized(entry, spec, FREE, spec.context_tokens or 8192, 1024)
        endpoint = _remote(entry, spec.model_copy(update={"name": name, "provider": provider}), environ)
        return replace(endpoint, chosen_provider=provider, chosen_by_key=by_key)
    except CrewError as error:
        raise CrewError(f"Model '{entry}': {error}") from None


def stand_in_for(entry: str, spec: ModelSpec, provider: Provider) -> Endpoint:
    """A free endpoint with no address or key. Its window is so large that no reply is spent on a summary."""
    scripted = ModelSpec(name="script", profile=spec.profile)
    return Endpoint(entry, scripted, 10_000_000, OUTPUT_TOKENS, FREE, stand_in=provider)


def connect(endpoint: Endpoint) -> Provider:
    if endpoint.stand_in:
        return endpoint.stand_in
    entry = local_api(endpoint.spec.name) or APIS[str(endpoint.spec.api)]
    provider: Provider = entry.load().connect(endpoint)
    return provider


def _remote(entry: str, spec: ModelSpec, environ: Mapping[str, str]) -> Endpoint:
    url = address(spec, environ)
    variable, key = credential(spec, url, environ)
    provider = spec.provider or provider_at(url)
    preset = PROVIDERS[provider] if provider else ANY_SERVER
    # With no `provider`, OPENAI_BASE_URL and `params` were written for one of OpenAI's APIs, whoever serves it.
    own_api = spec.provider or provider == "openai" or (spec.base_url and not spec.params)
    api = spec.api or (preset.api if own_api else "chat")
    if api == "messages" and "system" in spec.params:
        raise CrewError("`params` cannot hold `system`. Remove it, as Crew writes the conversation.")
    spec = spec.model_copy(update={"base_url": url, "api": api, "provider": provider, "api_key_env": variable})
    listed = None if preset.free or (spec.price and spec.context_tokens) else look_up(spec.name, preset.url or url)
    pricing: Pricing | None = FREE if preset.free else None
    if price := spec.price:
        cached = price.input if price.cached_input is None else price.cached_input
        pricing = Rates(price.input, price.output, cached, price.input)
    elif listed:
        pricing = ListPrice(listed, str(spec.params.get("service_tier") or ""))
    window = spec.context_tokens or (listed.context_window if listed else None) or 128_000
    endpoint = _sized(entry, spec, pricing, window, OUTPUT_TOKENS, key)
    roomy = spec.max_output_tokens or max(_room_to_reason(window, pricing), endpoint.max_output_tokens)
    first = roomy if reasons(spec) else endpoint.max_output_tokens
    return replace(endpoint, max_output_tokens=first, reasoning_output_tokens=roomy)


def _room_to_reason(window: int, pricing: Pricing | None) -> int:
    """A reasoning model's output limit. It leaves room for a prompt, in the window and in the default budget."""
    tokens = _REASONING_OUTPUT_TOKENS if window >= 2 * _REASONING_OUTPUT_TOKENS else window // 4
    usd, most = pricing.ceiling(0, tokens) if pricing else 0, 0.75 * DEFAULT_USD
    return tokens if usd <= most else int(tokens * most / usd)


def _sized(entry: str, spec: ModelSpec, pricing: Pricing | None, window: int, usual: int, key: str = "") -> Endpoint:
    output = spec.max_output_tokens or max(min(usual, window // 4), 1)
    if output >= window:
        raise CrewError(
            f"`max_output_tokens` ({output}) leaves no room for a prompt in a context of {window} tokens. "
            "Lower it, or raise `context_tokens`."
        )
    return Endpoint(entry, spec, window, output, pricing, key)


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
