"""Replaces {name} placeholders with a team's inputs."""

import re
import shlex
from collections.abc import Mapping

from crew.protocols.errors import CrewError

Inputs = Mapping[str, str | None]

_NAME = re.compile(r"\{([^{}]+)\}")
_SHELL_PART = re.compile(r"\\[^{]|['\"]|(?<!\$)\{([^{}'\"]+)\}", re.DOTALL)


def fill(text: str, inputs: Inputs) -> str:
    return _NAME.sub(lambda match: _value(match[1], inputs) if match[1] in inputs else match[0], text)


def fill_command(command: str, inputs: Inputs) -> str:
    """Fill a shell command. A value with special characters goes in a variable, so it is never run as code."""
    variables: dict[str, str] = {}
    quote = ""

    def replace(match: re.Match[str]) -> str:
        nonlocal quote
        if match[0] in ("'", '"') and quote in ("", match[0]):
            quote = "" if quote else match[0]
        if match[1] not in inputs:
            return match[0]
        value = _value(match[1], inputs)
        if shlex.quote(value) == value:
            return value
        name = variables.setdefault(value, f"crew_input_{len(variables) + 1}")
        return f"${{{name}}}" if quote == '"' else f'{quote}"${{{name}}}"{quote}'

    filled = _SHELL_PART.sub(replace, command)
    return "".join(f"{name}={shlex.quote(value)}; " for value, name in variables.items()) + filled


def _value(name: str, inputs: Inputs) -> str:
    if (value := inputs[name]) is None:
        advice = f"Give it one with --input {name}=VALUE, or with `inputs` in Python."
        raise CrewError(f"The input '{name}' has no value. {advice}")
    return value
