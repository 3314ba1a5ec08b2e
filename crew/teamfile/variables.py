"""Expands ${VAR} under `models` and `mcp`, and detects secrets there."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from crew.protocols.errors import CrewError
from crew.protocols.patterns import compile_later
from crew.teamfile.document import Where

VARIABLE = compile_later(r"\$\{([A-Za-z_]\w*)\}")
SECRET_NAME = compile_later(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)

_WITH_DEFAULT = compile_later(r"\$\{([A-Za-z_]\w*):-((?:\$\{\w+\}|[^{}])*)\}")
_PASSWORD_NAME = compile_later(r"(secret|password|passwd|authorization|(?<![a-z])pass)$", re.IGNORECASE)
_KEY_NAME = compile_later(r"((?<!cache_)key|token|credentials?|(?<![a-z])(pat|auth|sig))$", re.IGNORECASE)
_KEY_VALUE = compile_later(r"[\w+=-][\w+/=.:-]{7,}")
_KNOWN_KEY = compile_later(r"(?<![\w-])(?:sk-|gsk_|hf_|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AIza)[\w-]{16,}")
_IN_URL = compile_later(r"://(?:[^/\s:@]*:([^/\s]+)|([^/\s:@]{16,}|\$\{\w+\}))@")
_BEARER = compile_later(r"\bBearer +(\S+)")
_PAIR = compile_later(r"(?<![\w-])([\w-]+)(?:=|: )([^\s&;]+)")


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """Apply `change` to every string in nested dicts and lists, except keys."""
    if isinstance(value, dict):
        return {key: map_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def expand(value: Any, environ: Mapping[str, str], user: str) -> Any:
    def look_up(match: re.Match[str]) -> str:
        if match[1] not in environ:
            raise CrewError(f"{user} uses {match[0]}, which is not set. Set the environment variable {match[1]}.")
        return environ[match[1]]

    return map_text(value, lambda text: VARIABLE.sub(look_up, text))


def with_defaults(text: str, environ: Mapping[str, str], keep_empty: bool = False) -> str:
    """Turn each ${VAR:-default} into its default if VAR is unset or empty, and into ${VAR} otherwise."""

    def choose(match: re.Match[str]) -> str:
        return f"${{{match[1]}}}" if environ.get(match[1]) or (keep_empty and not match[2]) else match[2]

    return _WITH_DEFAULT.sub(choose, text)


def texts(value: Any, where: Where = (), label: str = "") -> Iterator[tuple[Where, str, str]]:
    """Each string in nested data, with its path and its label: its key, or the flag before it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from texts(item, (*where, key), key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            before = str(value[index - 1]) if index else ""
            yield from texts(item, (*where, index), before if re.fullmatch(r"-[\w-]+", before) else "")
    elif isinstance(value, str):
        yield where, label, value


def secret_parts(label: str, text: str) -> list[str]:
    """The parts of a text that look like secrets, whether literal or a ${VAR}."""
    parts = [password or user for password, user in _IN_URL.findall(text)]
    parts += _KNOWN_KEY.findall(text) + _BEARER.findall(text)
    for name, value in [(label, text), *_PAIR.findall(text)]:
        if value.startswith("-") or value.lower() in ("", "true", "false", "bearer", "basic"):
            continue
        fits = VARIABLE.search(value) or _KEY_VALUE.fullmatch(value)
        if _PASSWORD_NAME.search(name) or (_KEY_NAME.search(name) and fits):
            parts.append(value)
    return parts


def is_variable_name(text: str) -> bool:
    """False for a key that was pasted where its variable's name belongs."""
    random = re.search(r"(?=[A-Za-z]{0,19}\d)[A-Za-z\d]{20}", text)
    return bool(re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII)) and not random and not _KNOWN_KEY.search(text)
