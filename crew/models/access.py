"""Decides which model an entry means, at which address, and with which key."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from crew.protocols.errors import CrewError
from crew.teamfile.apis import LOCAL, http_apis
from crew.teamfile.providers import PROVIDERS, provider_at, split_name
from crew.teamfile.schema import ModelSpec

_OPENAI = PROVIDERS["openai"]
_PRIVATE_HOST = re.compile(r"[\d.]+|[^.]+|.+\.(local|localhost|internal|lan)")


def choose_model(spec: ModelSpec, environ: Mapping[str, str]) -> tuple[str | None, str, bool]:
    """The provider if one is chosen, the model's name, and whether only a key chose that provider."""
    name = _tidy(spec.name) or _variable("CREW_MODEL", environ)
    provider, by_key = spec.provider, False
    prefix, rest = split_name(name)
    addressed = _tidy(spec.base_url) or (provider in (None, "openai") and _variable(_OPENAI.url_variable, environ))
    if not addressed and not name.startswith(LOCAL):
        if prefix and provider in (None, prefix):
            if not (provider or _tidy(spec.name) or prefix == "openai"):
                _refuse_foreign_key(spec, prefix)
            provider, name = prefix, rest
        elif not provider and spec.api == "messages":
            provider = "anthropic"
        elif not (provider or _tidy(spec.api_key_env) or _variable(_OPENAI.key_variable, environ)):
            provider = _provider_with_key(name, environ)
            name, by_key = name if provider else name or LOCAL, bool(provider)
    if not name and _tidy(spec.base_url) and not provider:
        raise CrewError("it has a `base_url` but no `name`. Set `name` to what that server calls the model.")
    if not (name := name or PROVIDERS[provider or "openai"].default_model):
        raise CrewError(f"{provider} has no default model. Set `name` to what it calls yours, or use {provider}:NAME.")
    return provider, name, by_key


def _refuse_foreign_key(spec: ModelSpec, provider: str) -> None:
    """CREW_MODEL must not take a key that the entry names to a provider that it does not."""
    if (named := _tidy(spec.api_key_env)) not in ("", PROVIDERS[provider].key_variable):
        advice = f"Set `provider: {provider}` if it is, or else choose the model with --model."
        raise CrewError(f"CREW_MODEL names {provider}, and the key in {named} may not be meant for it. {advice}")


def _provider_with_key(name: str, environ: Mapping[str, str]) -> str | None:
    for provider, entry in PROVIDERS.items():
        serves = entry.own_names == "/" if "/" in name else not name or name.startswith(entry.own_names)
        if entry.own_names and serves and _variable(entry.key_variable, environ):
            return provider
    return None


def address(spec: ModelSpec, environ: Mapping[str, str]) -> str:
    entry = PROVIDERS[spec.provider or "openai"]
    written, from_variable = _tidy(spec.base_url), _variable(entry.url_variable, environ)
    if not (given := written or from_variable or entry.url):
        raise CrewError(f"{spec.provider} has no fixed address. Set {entry.url_variable}, or `base_url`, to yours.")
    try:
        parts = urlsplit(given if "://" in given else f"//{given}")
        host, port = parts.hostname or "", parts.port
        host.encode("idna")
    except ValueError:
        host = ""
    if not host or parts.scheme not in ("", "http", "https") or re.search(r"\s", given):
        # The address is not quoted, as it may hold a password.
        source = "`base_url`" if written else entry.url_variable
        raise CrewError(f"{source} is not an HTTP address. Write it like {entry.url or _OPENAI.url}.")
    parts = parts._replace(
        scheme=parts.scheme or ("http" if port != 443 and _PRIVATE_HOST.fullmatch(host) else "https"), fragment=""
    )
    path = parts.path.rstrip("/")
    for api in http_apis().values():
        path = path.removesuffix(f"/{api.path}")
    if not path and (known := spec.provider or provider_at(parts.geturl())):
        path = PROVIDERS[known].url_suffix or urlsplit(PROVIDERS[known].url).path
    elif not written and entry.url_suffix and not path.endswith("/v1"):
        path = path.removesuffix(entry.url_suffix.removesuffix("/v1")) + entry.url_suffix
    return parts._replace(path=path).geturl()


def credential(spec: ModelSpec, url: str, environ: Mapping[str, str]) -> tuple[str, str]:
    """The variable that holds the key, and the key. Both are empty if none is to be sent."""
    named = _tidy(spec.api_key_env).removeprefix("$")
    has_login = "@" in urlsplit(url).netloc
    if named and has_login:
        raise CrewError("`base_url` holds a login and `api_key_env` names a key, but only one can be sent. Remove one.")
    provider = spec.provider or "openai"
    # OpenAI's is the default key, so it would otherwise go to every server that a team file names.
    withheld = has_login or (provider == "openai" and _tidy(spec.base_url))
    variable = named or ("" if withheld else PROVIDERS[provider].key_variable)
    key = _variable(variable, environ).removeprefix("Bearer ")
    if named and not key:
        if re.fullmatch(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]{1,24}", named):
            raise CrewError(f"`api_key_env` names {named}, which is not set. Set it to the key.")
        raise CrewError("`api_key_env` names no variable that is set. It takes a variable's name, not the key itself.")
    if not key and variable and provider != "openai":
        raise CrewError(f"{provider} needs a key. Set {variable}, or name another variable in `api_key_env`.")
    if not key and provider_at(url) == "openai":
        advice = "Set OPENAI_API_KEY" if variable else "With a `base_url`, add `api_key_env: OPENAI_API_KEY`"
        raise CrewError(f"OpenAI needs a key. {advice}; for another server, write PROVIDER:NAME or set `base_url`.")
    if not (key.isascii() and key.isprintable()):
        raise CrewError(f"the key in {variable} holds a line break or a character that no key has. Copy it again.")
    return variable if key else "", key


def _variable(name: str, environ: Mapping[str, str]) -> str:
    return _tidy(environ.get(name, ""))


def _tidy(pasted: str) -> str:
    return pasted.strip(" \t\r\n\u00a0\u200b\ufeff\"'`“”‘’")
